#include "supd/config/command.hpp"

#include <cstdio>

#include "helpers.hpp"
#include "supd/base/text.hpp"

namespace supd::config::test {
namespace {

// All that a shell would act on, if it parsed this.
const std::string awkward = "a  b; $(echo c) `echo d` 'e' \"f\" \\ * $HOME\n#g";

Result<spec::Command> command_from(std::string_view line) {
    const Result<Template> text = substitute(line, {{{"V", awkward}, {"EMPTY", ""}}});
    REQUIRE(text);
    return parse_command(*text);
}

std::string output_of_sh(const std::string& script) {
    FILE* pipe = ::popen(script.c_str(), "r");
    std::string output;
    for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
    ::pclose(pipe);
    return output;
}

std::string as_script(std::string_view line, const std::string& id = "7", const Strings& appended = {}) {
    const Result<spec::Command> command = command_from(line);
    REQUIRE(command);
    std::string script = "exec 2>&1";
    for (const std::string& word : arguments_of(*command, id, appended)) script += " " + shell_quote(word);
    return script;
}

std::string output_of(std::string_view line, const std::string& id = "7", const Strings& appended = {}) {
    return output_of_sh(as_script(line, id, appended));
}

}  // namespace

TEST_CASE("plain words and quotes need no shell") {
    const std::pair<std::string_view, Strings> lines[] = {
        {"nginx -g 'daemon off;'", {"nginx", "-g", "daemon off;"}},
        {"\n  app \\\n --a=b\tc#d {} 100% # note\n", {"app", "--a=b", "c#d", "{}", "100%"}},
        {R"(app "a\"\$\q" b\ c '' 'x'"y"z '$*')", {"app", R"(a"$\q)", "b c", "", "xyz", "$*"}},
        {"exec app;", {"app"}},
        {"app ${env:V} '<${env:V}>' ${env:EMPTY}", {"app", awkward, "<" + awkward + ">", ""}},
    };
    for (const auto& [line, words] : lines) CHECK(*command_from(line) == spec::Command{words});
}

TEST_CASE("a line means what it means to sh") {
    for (const char* line : {
             "printf '[%s]' a\\ b \"c  d\" '' e\\\\f \"\\a\" $ \"$\" g\\",
             "printf '[%s]' ~ /bin/s[h] /bi? \"$HOME\" ${NOPE:-a b} $((1 + (2 * 3)))",
             "A=1 B='2 3' printenv A B",
             "echo a && echo b | tr b c; false || echo d",
             "cd / && pwd",
             "umask",
             "2>&1 >/dev/stdout expr 1 + 1",
             "echo \"$(echo \"a  'b\")\" `echo c` # it's a note",
             "echo $(echo a # it's a note\n)",
             "for i in 1 2; do\n echo $i # it's a note\ndone",
             "case a in (b) echo no;; a) echo yes;; esac",
             "echo \"$(case a in a) echo \"it's\";; esac)\"",
             "echo \"$(case b in (a) ;; b|esac) case c in c) echo \")\";; esac;; esac)\" $(echo case)",
             "echo \"$(cat <<'END'\nit's ) \"\nEND\n)\"",
             "echo `echo a # it's a note`",
             "A=\"it's\"; echo \"${A%\"'s\"}\" \"${NOPE:-it's}\" \"${A#'i'}\"",
             "f() { echo $#; }; f 1 2; echo $#",
             "cat <<END\nit's $HOME \"\nEND",
             "cat <<-'END'; echo after\n\tit's $HOME `\n\tEND\n",
         }) {
        INFO(std::string{line});
        const std::string wanted = output_of_sh(line);
        CHECK(!wanted.empty());
        CHECK(output_of(line) == wanted);
    }
}

TEST_CASE("a single command takes the place of its shell") {
    for (const char* line :
         {"readlink /proc/self$NOPE", "A=$HOME readlink /proc/self", "2>/dev/null readlink /proc/self;",
          "readlink /proc/self$(true; true) ${env:EMPTY} <&-", "readlink /proc/self <<END\na\nEND"}) {
        INFO(std::string{line});
        const std::string output = output_of_sh("echo $$; " + as_script(line));
        const auto pids = split(output, '\n');
        REQUIRE(pids.size() >= 2);
        CHECK(pids[0] == pids[1]);
    }
}

TEST_CASE("no shell parses a value, wherever it stands") {
    for (const char* line : {
             "printf %s ${env:V} $NOPE",
             "printf %s \"${env:V}$NOPE\"",
             "printf %s '${env:V}'$NOPE",
             "printf %s \\${env:V}$NOPE",
             "printf %s \"$(printf %s ${env:V})\"",
             "printf %s \"`printf %s ${env:V}`\"",
             "printf %s ${NOPE:-${env:V}}",
             "printf %s \"${NOPE:-${env:V}}\"",
             "A=${env:V}; set -- x; printf %s \"$A\"",
             "# ${env:EMPTY}\nf() { printf %s ${instance:id}; }; f",
             "head -c -1 <<END\n${env:V}\nEND",
         }) {
        INFO(std::string{line});
        CHECK(output_of(line, awkward) == awkward);
    }
}

TEST_CASE("arithmetic takes a value only if it is a number") {
    CHECK(output_of("echo $((8000 + ${instance:id}))") == "8007\n");
    CHECK(output_of("echo $((8000 + ${instance:id}))", "a=1") == "a value inside $((...)) is not a number\n");
}

TEST_CASE("spawn's arguments are appended as they are") {
    CHECK(output_of("printf '[%s]' a", "7", {awkward}) == "[a][" + awkward + "]");
    CHECK(output_of("true && printf '[%s]' ${instance:id}; # note\n", "7", {awkward, ""}) ==
          "[7][" + awkward + "][]");
    CHECK(output_of("true; echo done", "7", {"a"}) == "done a\n");
    CHECK(output_of("for a; do printf '[%s]' ${instance:id} \"$a\"; done", "7", {"x y"}) == "[7][x y]");
}

TEST_CASE("a line that cannot run is refused") {
    for (const char* line :
         {"", " # note", "'' a", "a 'b", "a \"b", "a $(b", "a `b", "a ${b", "cat <<'E'\n${env:V}\nE"}) {
        INFO(std::string{line});
        CHECK(!command_from(line));
    }
    CHECK(!parse_command({std::string{"a\0b", 3}}));
}

}  // namespace supd::config::test
