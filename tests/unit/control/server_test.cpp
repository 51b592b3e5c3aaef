#include "supd/control/server.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/protocol/socket.hpp"

namespace supd::control {
namespace {

// More items than a socket holds, in more than half of the memory that all histories may use.
class LargeHistory : public PastItems {
public:
    static constexpr size_t count = 200'000;

    size_t left() const override { return left_; }
    size_t memory_used() const override { return bounds::past_items_bytes / 2 + 1; }
    std::string take_json() override { return std::to_string(--left_); }

private:
    size_t left_ = count;
};

TEST_CASE("when histories hold too much memory, an earlier client is told how much it misses") {
    const auto loop = std::move(*loop::Loop::create());
    const std::string address = fmt::format("@supd-server-test-{}", ::getpid());
    std::unique_ptr<Server> server;
    const auto answer = [&](ClientId client, const protocol::Request&) {
        server->past_items(client, std::make_unique<LargeHistory>());
        server->reply(client);
        loop->stop();
    };
    server = std::move(*Server::create(*loop, std::move(*Listener::open(address)), {answer}));
    std::array<UniqueFd, 3> clients;
    for (UniqueFd& client : clients) {
        client = std::move(*protocol::connect_to(address));
        REQUIRE(write_all(client.get(), "{\"version\":1,\"command\":\"logs\"}\n"));
        loop->run();
    }

    const auto read_answer = [&](const UniqueFd& client) {
        std::string text;
        std::array<char, 65536> buffer;
        while (!text.ends_with(protocol::reply_line("{}"))) {
            server->flush(0ms);
            const ssize_t count = ::read(client.get(), buffer.data(), buffer.size());
            REQUIRE(count > 0);
            text.append(buffer.data(), static_cast<size_t>(count));
        }
        return text;
    };
    size_t cut_short = 0;
    for (const UniqueFd& client : clients) {
        const std::string text = read_answer(client);
        const auto lines = static_cast<size_t>(std::ranges::count(text, '\n'));
        if (lines == LargeHistory::count + 1) continue;
        ++cut_short;
        CHECK(&client != &clients.back());
        CHECK(text.ends_with(protocol::missed_line(LargeHistory::count - (lines - 2)) +
                             protocol::reply_line("{}")));
    }
    CHECK(cut_short == 1);
}

TEST_CASE("a connection is closed when the replies to its open requests pile up unread") {
    const auto loop = std::move(*loop::Loop::create());
    const std::string address = fmt::format("@supd-server-test-{}", ::getpid());
    std::vector<ClientId> open;
    std::vector<ClientId> gone;
    const auto keep_open = [&](ClientId client, const protocol::Request&) {
        open.push_back(client);
        if (open.size() == 3) loop->stop();
    };
    const auto note_gone = [&](ClientId client) {
        gone.push_back(client);
        loop->stop();
    };
    const auto server =
        std::move(*Server::create(*loop, std::move(*Listener::open(address)), {keep_open, note_gone}));
    const UniqueFd client = std::move(*protocol::connect_to(address));
    for (const char* id : {"1", "2", "3"})
        REQUIRE(write_all(client.get(), protocol::encode({.body = request::Reload{}, .id = {id}})));
    loop->run();

    server->reply(open.at(0), std::string(65 * bounds::mib, '1'));
    server->reply(open.at(1));
    loop->run();
    CHECK(gone == std::vector{open.at(2)});
}

}  // namespace
}  // namespace supd::control
