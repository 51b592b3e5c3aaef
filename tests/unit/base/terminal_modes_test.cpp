#include "supd/base/terminal_modes.hpp"

#include <doctest/doctest.h>

namespace supd {
namespace {

TEST_CASE("a terminal's modes are followed through pieces of any size") {
    TerminalModes modes;
    for (const char byte : std::string_view{"a\033[?1049h\033[?1006;1000h\033[?25l\033[>4;1m\033[?25hb"})
        modes.feed({&byte, 1});
    CHECK(modes.is_full_screen());
    CHECK(modes.sequences_to_enter() == "\033[?1049h\033[?1000h\033[?1006h\033[>4;2m");

    modes.feed(modes.sequences_to_leave());
    CHECK(modes.bits() == 0);
}

TEST_CASE("a terminal that is not on its alternate screen is not told to leave it") {
    TerminalModes modes;
    modes.feed("\033[?1049h\033c\033[?25l");
    CHECK(modes.sequences_to_leave().starts_with("\033[?25h"));
    CHECK(modes.sequences_to_leave().find(leave_alternate_screen) == std::string::npos);
}

}  // namespace
}  // namespace supd
