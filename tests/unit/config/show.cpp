#include "supd/config/show.hpp"

#include "helpers.hpp"

namespace supd::config::test {

TEST_CASE("show gives the settings in effect, and leaves out what is unset or off") {
    const spec::Tree tree =
        tree_of("defaults = { shutdown = '1.25s', listen_mode = '600', env.A = { file = 'a' } }\n" +
                worker_with("env.B = '${env:SUPD_TEST_UNSET:-b}'\numask = '7'\nstop_signal = 2"));
    CHECK(to_toml(child_named(tree, "w")).starts_with("[worker.w]\ncommand = [\"true\"]\n"));
    const Loaded shown{.report = to_toml(child_named(tree, "w"))};
    for (const char* line : {R"(shutdown = "1.25s")", R"(restart = "permanent")", R"(stop_signal = "INT")",
                             R"(umask = "007")", R"(env = { B = "b", A = { file = "/etc/app/a" } })"}) {
        check_says(shown, fmt::format("\n{}\n", line));
    }
    for (const char* key : {"listen", "trap_exit", "watchdog", "stop_command", "user"})
        CHECK(shown.report.find(key) == std::string::npos);
}

TEST_CASE("awkward text and settings mean the same after show") {
    for (const char* keys :
         {R"(command = ["a'b\"\\", "\u001b\t\u007f\u0085é", "$${env:X}", "$$${instance:id}", ""])",
          R"(command = ["${env:SUPD_TEST_UNSET:-$}${instance:id}", "a${instance:id}"])",
          R"(command = "echo $HOME >out")", R"(command = "while true; do sleep 1; done")",
          R"(command = "cat <<END\n$A\nEND")", R"(env = { "a.b" = "", "c d" = "0" })",
          R"(ready = "exit", restart = "permanent", start_timeout = "60s")",
          R"(ready = "exec", health = { tcp = "127.0.0.1:${instance:id}" })",
          R"(shutdown = "1d1h1m1.001s", start_retries = "infinity", nice = 0, success = [])",
          R"(shutdown = "brutal_kill", limits = { core = "infinity" })",
          R"(shutdown = 0, output = { file = "a", keep = 0, mode = "0" })"}) {
        const std::string pool = "supervisor.p = { strategy = 'simple_one_for_one', children = ['my w'] }\n";
        const spec::Child child = child_named(
            tree_of(fmt::format("{}defaults.command = 'true'\nworker.'my w' = {{ {} }}", pool, keys)),
            "my w");
        INFO(to_toml(child));
        const spec::Child again = child_named(tree_of(pool + to_toml(child)), "my w");
        CHECK(same_process(child, again));
        CHECK(same_policy(child, again));
    }
}

TEST_CASE("a script's substituted values stay its arguments after show") {
    const spec::Child child =
        child_named(tree_of("worker.w.command = 'echo $A ${env:SUPD_TEST_UNSET:-;b}'"), "w");
    CHECK(child_named(tree_of(to_toml(child)), "w").command.argv == child.command.argv);
}

}  // namespace supd::config::test
