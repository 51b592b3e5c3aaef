#include "helpers.hpp"

namespace supd::config::test {
namespace {

void check_warned(const std::string& text, std::string_view words) {
    const Loaded loaded = parse(text, "supd.toml", {.warn = true});
    INFO(loaded.report);
    CHECK(loaded.tree);
    CHECK(loaded.warnings == 1);
    check_says(loaded, words);
    CHECK(parse(text).report.empty());
}

std::string warnings_of(const std::string& text) { return parse(text, "supd.toml", {.warn = true}).report; }

}  // namespace

TEST_CASE("the defaults give no warning") {
    CHECK(warnings_of(worker_with("")) == "");
    CHECK(warnings_of("supervisor.root = { strategy = 'simple_one_for_one', instances = 50 }\n" +
                      worker_with("")) == "");
    check_warned("", "the tree is empty");
}

TEST_CASE("a shutdown that may outlast a container's grace period") {
    check_warned(worker_with("shutdown = 'infinity'"),
                 "supd.toml:3:1: warning: w has shutdown = \"infinity\"");
    const std::string three = "defaults.command = 'true'\nworker = { a = {}, b = {}, c = {} }\n";
    check_warned(three, "a shutdown can take 15s");
    CHECK(warnings_of(three + "supervisor.root.parallel = true") == "");
    CHECK(warnings_of(three + "daemon.shutdown_timeout = '10s'") == "");
}

TEST_CASE("a program, directory, user or group that does not exist") {
    check_warned("worker.w.command = 'supd-no-such-program -x'",
                 R"("supd-no-such-program" is not found on PATH)");
    check_warned("worker.w.command = 'supd-no-such-program $X'",
                 R"("supd-no-such-program" is not found on PATH)");
    check_warned("worker.w.command = ['sleep 1']", "each word is a string of its own");
    check_warned(worker_with("env.PATH = '/no/such'"), "(/no/such)");
    check_warned(worker_with("stop_command = '/no/such'"), "/no/such does not exist");
    check_warned(worker_with("health.command = '/etc/passwd'"), "not an executable file");
    check_warned(worker_with("directory = '/no/such'"), "the directory /no/such");
    check_warned(worker_with("user = 'supd-no-such-user'"), "the user");
    check_warned(worker_with("user = 'root:supd-no-such-group'"), "the group");
    CHECK(warnings_of("worker.w = { command = './sh', directory = '/bin', user = '12345:12345' }") == "");
    CHECK(warnings_of("worker.w.command = '$PROGRAM'") == "");
    CHECK(warnings_of("worker.w.command = 'exit 3'") == "");
}

TEST_CASE("a transient supervisor") {
    check_warned("supervisor.s = { children = [], restart = 'transient' }", "stays down");
}

TEST_CASE("a backoff that keeps the restarts under the limit") {
    CHECK(warnings_of("supervisor.root.intensity = 7\n" + worker_with("")) == "");
    check_warned("supervisor.root.intensity = 8\n" + worker_with(""), "8 restarts over 12.7s");
    check_warned("supervisor.root.intensity = 2000000000\n" + worker_with(""), "never gives up");
    CHECK(warnings_of("supervisor.root = { intensity = 2000000000, backoff = false }\n" + worker_with("")) ==
          "");
    CHECK(warnings_of("supervisor.root.intensity = 'infinity'\n" + worker_with("")) == "");
}

}  // namespace supd::config::test
