#include "supd/control/listener.hpp"

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>

#include "supd/protocol/socket.hpp"

using supd::control::Listener;
namespace fs = std::filesystem;

namespace {

struct SocketDirectory {
    SocketDirectory() { REQUIRE(::mkdtemp(directory.data()) != nullptr); }
    ~SocketDirectory() { fs::remove_all(directory); }
    std::string path() const { return directory + "/socket"; }

    std::string directory = "/tmp/supd-listener-XXXXXX";
};

}  // namespace

TEST_CASE_FIXTURE(SocketDirectory, "a live socket is not taken over, and leaves nothing behind") {
    {
        const auto first = Listener::open(path());
        REQUIRE(first);
        const auto second = Listener::open(path());
        REQUIRE_FALSE(second);
        CHECK(second.error().code == EADDRINUSE);
        CHECK(supd::protocol::is_listening(path()));
    }
    CHECK(fs::is_empty(directory));
}

TEST_CASE_FIXTURE(SocketDirectory, "a file that has since taken the socket's path is not removed") {
    {
        const auto listener = Listener::open(path());
        REQUIRE(listener);
        fs::remove(path());
        std::ofstream{path()} << "somebody else's";
    }
    CHECK(fs::is_regular_file(path()));
}
