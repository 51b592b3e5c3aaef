#include "supd/process/dotenv.hpp"

#include "support.hpp"

namespace supd::process {
namespace {

std::string parsed(std::string_view text) {
    const Result<std::vector<EnvVariable>> variables = parse_dotenv(text, ".env");
    if (!variables) return variables.error().message;
    std::string shown;
    for (const EnvVariable& variable : *variables)
        shown += fmt::format("{}<{}>", variable.name, variable.value);
    return shown;
}

}  // namespace

TEST_CASE("an env file is read as people write it") {
    CHECK(parsed("").empty());
    CHECK(parsed("\xEF\xBB\xBF# note\r\n\r\n  export A = one two \r\nB=\r\nC=last") ==
          "A<one two>B<>C<last>");
    CHECK(parsed("A=#fff\nB=x#y # note\nC= # note\nexport=1") == "A<#fff>B<x#y>C<>export<1>");
    CHECK(parsed("A=$B%c=é\nA=again") == "A<$B%c=é>A<again>");
    CHECK(parsed(R"(A='\n $B "' # note)") == R"(A<\n $B ">)");
    CHECK(parsed(R"(A="\t\"\$\\ \d # '")") == "A<\t\"$\\ \\d # '>");
    CHECK(parsed("A=\"one\r\ntwo\"\r\nB=2") == "A<one\ntwo>B<2>");
}

TEST_CASE("an env file may have systemd's comments and continued lines") {
    CHECK(parsed("; note\n  ;B=1\nA=x;y") == "A<x;y>");
    CHECK(parsed("A=one \\\r\ntwo\\\n three\nB=\"a\\\nb\"\nC=\\\\\nD=1") ==
          R"(A<one two three>B<ab>C<\\>D<1>)");
}

TEST_CASE("in an env file that loads without them, a backslash at the end of a line is part of the value") {
    CHECK(parsed("A=C:\\\nB=2") == "A<C:\\>B<2>");
}

TEST_CASE("a bad env file is refused by line, without showing a value") {
    CHECK(parsed("A=1\nsecret\n").starts_with(".env:2: expected NAME=value"));
    CHECK(parsed("1A=1").starts_with(".env:1: expected NAME=value"));
    CHECK(parsed("\nA=\"secret\\") == ".env:2: the value of A has no closing \"; add one");
    CHECK(parsed("A='sec'ret") ==
          ".env:1: text follows the closing ' of A; put all of the value in one pair of quotes");
    CHECK(parsed({"\xFF\xFE"
                  "A\0",
                  4}) == ".env:1: the file is in UTF-16; save it as UTF-8");
    CHECK(parsed({"A=1\nB=\0", 7}).starts_with(".env:2: a NUL byte"));
}

}  // namespace supd::process
