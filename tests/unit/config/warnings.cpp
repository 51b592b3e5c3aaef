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
    CHECK(warnings_of(three) == "");
    CHECK(warnings_of(three + "defaults.shutdown = '10s'") == "");
    check_says(parse(three, "supd.toml", {.warn = true, .in_container = true}), "a shutdown can take 15s");
    const std::string slow = "defaults.command = 'true'\nworker = { a.shutdown = '6s', b.shutdown = '6s' }\n";
    check_warned(slow, "a shutdown can take 12s");
    CHECK(warnings_of(slow + "supervisor.root.parallel = true") == "");
    CHECK(warnings_of(slow + "daemon.shutdown_timeout = '1m'") == "");
}

TEST_CASE("a timeout that can pass before a worker is asked to stop") {
    const std::string three = "defaults.command = 'true'\nworker = { a = {}, b = {}, c = {} }\n";
    check_warned(three + "daemon.shutdown_timeout = '9s'", "supd.toml:3:8: warning: a may get KILL");
    check_warned(three + "daemon.shutdown_timeout = '10s'", "shutdown_timeout (10s); raise it to 15s");
    check_warned(
        three + "supervisor.s = { children = ['a', 'b', 'c'], shutdown = '5s' }",
        "b and a may get KILL without being asked to stop, as the workers that stop earlier can use up "
        "the shutdown of s");
    CHECK(warnings_of(three + "daemon.shutdown_timeout = '11s'") == "");
    CHECK(warnings_of(three + "daemon.shutdown_timeout = '1s'\nsupervisor.root.parallel = true") == "");
    CHECK(warnings_of(three + "daemon.shutdown_timeout = '1s'\ndefaults.ready = 'exit'") == "");
}

TEST_CASE("a probe that a sibling, or supd itself, can answer") {
    const auto in_pool = [](const std::string& keys, int instances = 2) {
        return "supervisor.root = { strategy = 'simple_one_for_one', instances = " +
               std::to_string(instances) + " }\n" + worker_with(keys);
    };
    const std::string listens = "listen = ['tcp:*:8000']\n";
    check_warned(in_pool(listens + "ready.http = 'http://localhost:8000/'"), "the ready probe of another");
    check_warned(in_pool(listens + "ready.command = 'true localhost:8000/up'"), "the ready probe of another");
    check_warned(in_pool(listens + "health.http = 'http://localhost:8000/'"), "the ready and health probes");
    check_warned(in_pool(listens + "ready = 'notify'\nhealth.http = 'http://[::1]:8000/'"), "use watchdog");
    check_warned(in_pool("ready.tcp = ':8000'"), "the ready probe of another");
    check_warned(worker_with(listens + "ready = 'notify'\nhealth.tcp = ':8000'"),
                 "health would always succeed");
    CHECK(warnings_of(in_pool(listens + "ready.http = 'http://localhost:8000/'", 1)) == "");
    CHECK(warnings_of(in_pool(listens + "ready.http = 'http://localhost:900${instance:id}/'")) == "");
    CHECK(warnings_of(in_pool("listen = ['tcp:*:800${instance:id}']\n"
                              "ready.http = 'http://localhost:800${instance:id}/'")) == "");
    CHECK(warnings_of(in_pool("ready.tcp = 'db:5432'")) == "");
}

TEST_CASE("text that nothing expands") {
    check_warned(worker_with("env.KEY = '${file:/run/x}'"), "${file:...} is not replaced");
    check_warned(worker_with("stop_command = 'true ${ENV:HOME}'"), "${ENV:...} is not replaced");
    check_warned(worker_with("env.URL = 'pg://${DB_HOST}/'"), "write ${env:DB_HOST}");
    check_warned(worker_with("env.MORE = '/opt/bin:$PATH'"), "write ${env:PATH}");
    check_warned(worker_with("env.KEY = '%(ENV_KEY)s'"), "supervisord's");
    check_warned(worker_with("output.file = '~/app.log'"), "~ is not expanded");
    check_warned("worker.w.command = ['true', '--port=${PORT:-80}']", "write ${env:PORT}");
    check_warned("worker.w.command = ['true', '>', 'log']", "> is only an argument");
    check_warned("worker.w.command = 'true &'", "ends with &");
    for (const char* keys : {"env.KEY = 'pa$SW0RD$1 ${sys:name} $${env:HOME} ${env:PATH}'",
                             "stop_command = 'true ${file:-x} ${file:0:3} ${PORT} & wait'",
                             "stop_command = ['sh', '-c', '${PROGRAM}', '|']", "limits.rss = 'infinity'"}) {
        CHECK(warnings_of(worker_with(keys)) == "");
    }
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
