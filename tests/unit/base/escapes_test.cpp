#include "supd/base/escapes.hpp"

#include <doctest/doctest.h>

#include "supd/base/line_printer.hpp"

namespace supd {
namespace {

TEST_CASE("colours are dropped, or kept and ended with the line") {
    CHECK(displayed("\033[1;32mok\033[0m é") == "ok é");
    CHECK(displayed("\033[38:5:1mred", Colour::kept) == "\033[38:5:1mred\033[0m");
    CHECK(displayed("\033[31mred", Colour::kept, 2) == "\033[31mre\033[0m");
}

TEST_CASE("no other sequence is kept, and the text around it is") {
    for (const std::string sequence :
         {"\033[2J", "\033[3A", "\033[H", "\033c", "\033[?1049h", "\033[>4;2m", "\033[6n", "\033(0", "\0337",
          "\033]0;title\a", "\033]52;c;eA==\033\\", "\033P$qm\033\\", "\a"}) {
        CHECK(displayed("a" + sequence + "b", Colour::kept) == "ab");
    }
    CHECK(displayed("a\033]0;never ended") == "a0;never ended");
    CHECK(displayed("a\033[3") == "a");
    CHECK(displayed("\x0e\xc2\x9b\x9b\t") == "\\x0e\\u009b\\x9b\t");
    CHECK(displayed("\xc2\033[K\x9b") == "\xc2\\x9b");
}

TEST_CASE("a line that is redrawn shows its last state") {
    CHECK(displayed("\r 10%\r100%") == "100%");
    CHECK(displayed("ends with CRLF\r") == "ends with CRLF");
    CHECK(displayed("one\033[2K\033[1Gtwo") == "two");
    CHECK(displayed("wait ⠋\b⠙\b") == "wait ⠙");
    CHECK(displayed("at 10%\033[3D20%") == "at 20%");
    CHECK(displayed("\b\b\033[99Da") == "a");
    CHECK(displayed("\033[31mone\r\033[32mtwo", Colour::kept) == "\033[32mtwo\033[0m");
}

TEST_CASE("the plain text is the same wherever a read cuts it") {
    const std::string_view whole = "a\033[1;32mb\033]8;;http://x\033\\c\033]0;t\ad\033]open\ne";
    for (size_t cut = 0; cut < whole.size(); ++cut) {
        std::string rest{whole.substr(0, cut)};
        std::string plain;
        move_plain_text(rest, plain);
        move_plain_text(rest += whole.substr(cut), plain);
        CHECK(plain == "abcdopen\ne");
    }
}

TEST_CASE("half a sequence or character is not complete") {
    for (const char* text : {"é", "é\033", "é\033[3", "é\033]0;ti", "é\033]0;t\033", "é\xe2\x96"})
        CHECK(complete_part(text) == "é");
}

TEST_CASE("a long line keeps its start, and a long progress bar its end") {
    CHECK(abridged_line("abcdefgh", 8) == "abcdefgh");
    CHECK(abridged_line("abcdefgh\r", 4) == "abcd...");
    CHECK(abridged_line("ab\033[31mcd", 4) == "ab...");
    CHECK(displayed(abridged_line("\r1%\r2%\r3%\r", 5)) == "3%");
}

TEST_CASE("off a terminal, an unfinished line is extended, and repeated only after another line") {
    LinePrinter printer{-1, Colour::dropped};
    std::string out;
    printer.append(out, {"a", "a: ", "one", true});
    printer.append(out, {"a", "a: ", "one two"});
    printer.append(out, {"a", "a: ", "name?", true});
    printer.append(out, {"b", "b: ", "name? no"});
    printer.append(out, {"a", "a: ", "name? yes"});
    printer.append(out, {"a", "a: ", "\r1%", true});
    printer.append(out, {"a", "a: ", "\r1%\r2%", true});
    printer.end_line(out);
    CHECK(out == "a: one two\na: name?\nb: name? no\na: name? yes\na: 1%\na: 2%\n");
}

}  // namespace
}  // namespace supd
