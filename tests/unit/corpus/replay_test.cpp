#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "targets.hpp"

TEST_CASE("each input of the corpus is accepted or refused, as its name says") {
    namespace fs = std::filesystem;
    std::string scratch = fs::temp_directory_path() / "supd-fuzz-XXXXXX";
    REQUIRE(::mkdtemp(scratch.data()) != nullptr);
    fs::current_path(scratch);
    for (const supd::fuzz::Target& target : supd::fuzz::targets()) {
        for (const auto& entry :
             fs::directory_iterator{fs::path{SOURCE_DIR "/tests/fuzz/corpus"} / target.name}) {
            INFO(entry.path().string());
            std::ifstream file{entry.path()};
            const std::string input{std::istreambuf_iterator<char>{file}, {}};
            CHECK(target.take(input) != entry.path().filename().string().starts_with("bad-"));
        }
    }
    fs::remove_all(scratch);
}
