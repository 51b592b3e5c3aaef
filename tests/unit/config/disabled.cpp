#include "helpers.hpp"

namespace supd::config::test {

TEST_CASE("a disabled worker is left out, with its unset variables and the links to it") {
    const spec::Tree tree = tree_of(R"(
        defaults = { command = "true", links = ["off"] }
        supervisor.root.children = ["a", "off", "b"]
        worker.a = { links = ["off", "b"], monitors = ["off"] }
        worker.off = { enabled = false, command = "${env:SUPD_TEST_UNSET}", nice = "${env:SUPD_TEST_UNSET}" }
        worker.b = {}
    )");
    CHECK(names_in(tree) == Strings{"root", "a", "b"});
    CHECK(child_named(tree, "a").worker->links == Strings{"b"});
    CHECK(child_named(tree, "a").worker->monitors.empty());
    CHECK(child_named(tree, "b").worker->links.empty());
    CHECK(tree.defaults->worker->links.empty());
}

TEST_CASE("a disabled supervisor takes along the children that no enabled one lists") {
    const spec::Tree tree = tree_of(R"(
        defaults.command = "true"
        worker.deep.command = "${env:SUPD_TEST_UNSET}"
        worker.shared = {}
        supervisor.off = { enabled = false, children = ["inner", "shared", "undeclared"] }
        supervisor.inner.children = ["deep"]
        supervisor.on.children = ["shared"]
    )");
    CHECK(names_in(tree) == Strings{"root", "on", "shared"});
}

TEST_CASE("a pool goes with its disabled template, and an ordinary supervisor stays without children") {
    const spec::Tree tree = tree_of(R"(
        supervisor.group.children = ["outer"]
        supervisor.outer = { strategy = "simple_one_for_one", children = ["inner"] }
        supervisor.inner = { strategy = "simple_one_for_one", children = ["job"], instances = "${env:SUPD_TEST_UNSET}" }
        worker.job = { enabled = false, command = "true" }
    )");
    CHECK(names_in(tree) == Strings{"root", "group"});
}

TEST_CASE("enabled reaches across files, and a disabled table does not take its name") {
    const Directory directory;
    directory.write("off.toml",
                    "defaults.enabled = false\nworker.a = {}\nworker.b = {}\nworker.c.enabled = true\n"
                    "supervisor.s = { enabled = false, children = ['early'] }");
    const spec::Tree tree = tree_in(
        load(directory.write("supd.toml",
                             "include = ['off.toml']\ndefaults.command = 'true'\nworker.a.links = ['b']\n"
                             "worker.early.command = '${env:SUPD_TEST_UNSET}'\nworker.d.links = ['a']")));
    CHECK(names_in(tree) == Strings{"root", "a", "d", "c"});
    CHECK(child_named(tree, "a").worker->links.empty());
    CHECK(child_named(tree, "d").worker->links == Strings{"a"});
}

TEST_CASE("a variable supplies any boolean in the usual words") {
    const auto with = [](std::string_view key, std::string_view word) {
        return fmt::format("{} = '${{env:SUPD_TEST_UNSET:-{}}}'", key, word);
    };
    for (const char* word : {"true", "1", "YES", "On"})
        CHECK(child_named(tree_of(worker_with(with("optional", word))), "w").optional);
    for (const char* word : {"False", "0", "no", "OFF", ""}) {
        CHECK(names_in(tree_of(worker_with(with("enabled", word)))) == Strings{"root"});
        CHECK(tree_of(with("supervisor.root.backoff", word)).root->supervisor->backoff.max == 0s);
    }
    check_refused(worker_with(with("enabled", "maybe")), "enabled takes true, 1, yes or on from a variable");
    check_refused(worker_with("enabled = 'no'"), "without quotes");
    check_refused(worker_with("enabled = '${env:SUPD_TEST_UNSET}'"), "SUPD_TEST_UNSET is not set");
    check_refused("supervisor.root.enabled = false", "root has no parent");
}

TEST_CASE("the check warns of a disabled child's unknown key, and of nothing else in it") {
    const Loaded loaded =
        parse("[worker.w]\nenabled = false\ncomand = 'x'\nenv.A = '${file:x}'", "supd.toml", {.warn = true});
    CHECK(loaded.errors == 0);
    CHECK(loaded.warnings == 1);
    check_says(loaded, R"(unknown key "comand" in w, which is disabled; did you mean "command"?)");
}

}  // namespace supd::config::test
