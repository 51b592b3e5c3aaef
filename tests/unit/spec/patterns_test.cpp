#include "supd/spec/patterns.hpp"

#include <doctest/doctest.h>

#include "supd/base/text.hpp"

namespace supd::spec {
namespace {

// Those of the paths that match. The project is within folders that a careless match would trip over.
std::string matching(const std::vector<std::string>& patterns, std::string_view paths) {
    const std::string directory = "/node_modules/tests/[x]";
    const Patterns compiled{directory, patterns, {}};
    std::vector<std::string> found;
    for (const std::string_view path : split(paths, ' ')) {
        const std::string whole =
            path.starts_with('/') ? std::string{path} : directory + "/" + std::string{path};
        Patterns::Progress progress = compiled.start();
        for (const std::string_view name : split(std::string_view{whole}.substr(1), '/'))
            progress = compiled.step(progress, std::string{name});
        if (compiled.matches(progress)) found.emplace_back(path);
    }
    return join(found, " ");
}

TEST_CASE("only ** and the name of a folder reach into folders") {
    const char* const files = "a.py .b.py a.js src/a.py src/x/y/a.py src/x/a.js ../a.py";
    CHECK(matching({"*.py"}, files) == "a.py .b.py");
    CHECK(matching({"**/*.py"}, files) == "a.py .b.py src/a.py src/x/y/a.py");
    CHECK(matching({"src/*"}, files) == "src/a.py");
    CHECK(matching({"./src"}, files) == "src/a.py src/x/y/a.py src/x/a.js");
    CHECK(matching({"src/*/"}, "src/x/a.js") == "src/x/a.js");
    CHECK(matching({"{src/x/,}?.{js,t[sx]}"}, files) == "a.js src/x/a.js");
    CHECK(matching({R"(\[id\].js)"}, "[id].js i.js") == "[id].js");
    CHECK(matching({"../*.py", "/etc/app"}, "../a.py a.py /etc/app /etc/apple") == "../a.py /etc/app");
}

TEST_CASE("an exclusion wins in any order, and covers what is below it") {
    CHECK(matching({"!build*", "**"}, "a build2/x/a src/build") == "a src/build");
    CHECK(matching({"**", "../lib", "!**/tests"}, "a x/tests/a ../lib/a ../lib/tests/a") == "a ../lib/a");
}

TEST_CASE("what tools and editors write is skipped, unless the pattern names it") {
    const char* const files =
        ".git/HEAD x/node_modules/m/node_modules/a __pycache__/a .a.swp a~ .#a a.log a.swf";
    CHECK(matching({"**"}, files) == "a.swf");
    CHECK(matching({".git/HEAD", "**/node_modules/**", "*.log"}, files) ==
          ".git/HEAD x/node_modules/m/node_modules/a a.log");
}

TEST_CASE("a pattern that cannot mean what it seems to is refused") {
    for (const char* bad : {"!", "**.py", "*.{js", "[a", "*/../a", "~/src", "src\\", "{,a}",
                            "{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}"})
        CHECK_MESSAGE(pattern_problem(bad), bad);
    for (const char* good : {".", "!**/a", "../a/**", "[]]", R"(\{)", "a}"})
        CHECK_MESSAGE(!pattern_problem(good), good);
}

}  // namespace
}  // namespace supd::spec
