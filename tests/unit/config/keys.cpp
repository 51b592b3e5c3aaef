#include <sys/resource.h>

#include "helpers.hpp"

namespace supd::config::test {

TEST_CASE("one worker with a command is a whole tree, with the documented defaults") {
    const spec::Tree tree = tree_of(worker_with(""));
    CHECK(names_in(tree) == Strings{"root", "w"});
    CHECK(same_policy(*tree.root, *spec::empty_tree().root));
    CHECK(same_policy(child_named(tree, "w"), *spec::empty_tree().defaults));
    CHECK(tree.daemon == spec::Daemon{});
}

TEST_CASE("every worker key reaches the spec") {
    const spec::Child child = child_named(tree_of(R"(
        supervisor.root.auto_shutdown = "any_significant"
        worker.peer.command = "true"
        [worker.w]
        command = ["app", "100%", "$HOME 'x'"]
        restart = "transient"
        success = [143, 0]
        shutdown = "1m30s"
        stop_signal = "QUIT"
        stop_command = "app stop"
        significant = true
        optional = true
        autostart = false
        ready = { log = "up" }
        start_timeout = "infinity"
        start_retries = 2
        health = { http = "http://localhost:80/up", interval = "1s", timeout = "250ms", failures = 9 }
        watchdog = "2s"
        env = { A = "%s $B", N = 1, YES = true }
        env_file = "./app.env"
        directory = "../srv"
        inherit_env = false
        stdin = "open"
        user = "app:staff"
        umask = "027"
        nice = -5
        limits = { nofile = { soft = 10, hard = 20 }, core = "unlimited", stack = "8MiB" }
        output = { file = "/log/out", max_size = "2KB", keep = 0 }
        stderr = "inherit"
        links = ["peer"]
        trap_exit = true
        monitors = ["root", "peer"]
        on_down = { signal = "HUP" }
        listen = ["tcp:[::1]:80", "udp::53", "unix:app.sock"]
        listen_mode = "660"
        listen_owner = 33
        fd_store = 4
        scratch_state = true
    )"),
                                          "w");
    CHECK(child.command.argv == Strings{"app", "100%", "$HOME 'x'"});
    CHECK(child.restart == spec::Restart::transient);
    CHECK(child.shutdown == spec::Shutdown{90s});
    CHECK((child.significant && child.optional && !child.autostart));

    using Socket = spec::Listen::Kind;
    const spec::ExecContext exec_context{
        .env = {{"A", "%s $B"}, {"N", "1"}, {"YES", "true"}},
        .env_file = {{.path = "/etc/app/app.env", .follows_any_link = true}},
        .directory = "/etc/app/../srv",
        .inherit_env = false,
        .stdin_open = true,
        .user = "app:staff",
        .umask = 027,
        .nice = -5,
        .limits = {{"stack", RLIMIT_STACK, 8 << 20, 8 << 20},
                   {"core", RLIMIT_CORE, RLIM_INFINITY, RLIM_INFINITY},
                   {"nofile", RLIMIT_NOFILE, 10, 20}},
        .output = {spec::Output::Kind::file, "/log/out", 2000, 0},
        .error_output = spec::Output{spec::Output::Kind::inherit},
        .watchdog = 2s,
        .listen = {{Socket::tcp, "[::1]:80"},
                   {Socket::udp, ":53"},
                   {Socket::unix_socket, "/etc/app/app.sock"}},
        .listen_mode = 0660,
        .listen_owner = "33",
        .fd_store = 4,
        .scratch_state = true,
    };
    CHECK(child.worker->exec_context == exec_context);
    const spec::Worker worker{
        .exec_context = exec_context,
        .success = {0, 143},
        .stop_signal = SIGQUIT,
        .stop_command = {{"app", "stop"}},
        .ready = {.kind = spec::Ready::Kind::log, .log_text = "up"},
        .start_timeout = forever,
        .start_retries = {2},
        .health = spec::Health{{spec::Probe::Kind::http, "http://localhost:80/up"}, 1s, 250ms, 9},
        .links = {"peer"},
        .trap_exit = true,
        .monitors = {"peer", "root"},
        .on_down = {SIGHUP},
    };
    CHECK(*child.worker == worker);
}

TEST_CASE("every supervisor and daemon key reaches the spec") {
    const spec::Tree tree = tree_of(R"(
        worker.job.command = "true"
        [daemon]
        state_dir = "state"
        shutdown_timeout = "8s"
        log_format = "json"
        log_overflow = "drop"
        cgroup = "required"
        [supervisor.root]
        parallel = true
        intensity = "infinity"
        backoff = false
        auto_shutdown = "all_significant"
        [supervisor.pool]
        strategy = "simple_one_for_one"
        children = ["job"]
        instances = 3
        intensity = 0
        period = "1h"
        backoff = { min = "1m" }
        restart = "temporary"
        shutdown = "brutal_kill"
    )");
    CHECK(tree.daemon == spec::Daemon{.state_dir = "/etc/app/state",
                                      .shutdown_timeout = 8s,
                                      .log_format = spec::LogFormat::json,
                                      .log_overflow = spec::LogOverflow::drop,
                                      .cgroup = spec::CgroupUse::required});
    CHECK(tree.root->shutdown == spec::Shutdown{8s});
    const spec::Supervisor& root = *tree.root->supervisor;
    CHECK(root.parallel == spec::Parallel::always);
    CHECK(root.intensity == spec::unlimited);
    CHECK(root.backoff == spec::Backoff{0s, 0s});
    CHECK(root.auto_shutdown == spec::AutoShutdown::all_significant);
    const spec::Child pool = child_named(tree, "pool");
    CHECK(pool.is_pool());
    CHECK(pool.supervisor->instances == 3);
    CHECK(pool.supervisor->intensity == 0U);
    CHECK(pool.supervisor->period == 1h);
    CHECK(pool.supervisor->backoff == spec::Backoff{1min, 1min});
    CHECK(pool.restart == spec::Restart::temporary);
    CHECK(pool.shutdown.brutal_kill);
}

TEST_CASE("an implicit root takes what nobody lists, in file order") {
    const spec::Tree tree = tree_of(R"(
        worker.z.command = "true"
        supervisor.m.children = ["c", "b"]
        worker.a.command = "true"
        worker.b.command = "true"
        worker.c.command = "true"
    )");
    CHECK(names_in(tree) == Strings{"root", "z", "m", "c", "b", "a"});
    CHECK(child_named(tree, "m").shutdown.timeout == forever);
}

TEST_CASE("keywords and signals ignore case and stray spaces, and - stands for _") {
    const spec::Tree tree = tree_of("supervisor.root.strategy = ' Rest-For-One'\n" +
                                    worker_with("stop_signal = 'sigInt'\nshutdown = 'BRUTAL-KILL'"));
    CHECK(tree.root->supervisor->strategy == spec::Strategy::rest_for_one);
    CHECK(child_named(tree, "w").worker->stop_signal == SIGINT);
    CHECK(child_named(tree, "w").shutdown.brutal_kill);
}

TEST_CASE("some defaults follow other keys") {
    const spec::Child step = child_named(tree_of(worker_with("ready = 'exit'")), "w");
    CHECK(step.restart == spec::Restart::transient);
    CHECK(step.worker->start_timeout == forever);

    const spec::Child bounded = child_named(
        tree_of("defaults.start_timeout = '60s'\n" + worker_with("ready = 'exit'\nrestart = 'permanent'")),
        "w");
    CHECK(bounded.restart == spec::Restart::permanent);
    CHECK(bounded.worker->start_timeout == 60s);

    const auto ready_with = [](std::string_view keys) {
        return child_named(tree_of(worker_with(keys)), "w").worker->ready;
    };
    CHECK(ready_with("health.unix = 's'") ==
          spec::Ready{.kind = spec::Ready::Kind::probe,
                      .probe = {spec::Probe::Kind::unix_socket, "/etc/app/s"}});
    CHECK(ready_with("health.unix = 's'\nready = 'exec'") == spec::Ready{});
}

TEST_CASE("[defaults] is for workers, whose own keys win and whose env merges") {
    const spec::Tree tree = tree_of(R"(
        defaults = { shutdown = "4s", stop_command = "halt", env = { A = "1", B = "2" }, monitors = ["a"] }
        worker.a = { command = "true" }
        worker.b = { command = "true", shutdown = 0, stop_signal = "INT", env = { B = "3" } }
        supervisor.s.children = []
    )");
    const spec::Child a = child_named(tree, "a");
    const spec::Child b = child_named(tree, "b");
    CHECK(a.shutdown.timeout == 4s);
    CHECK(a.worker->stop_command.argv == Strings{"halt"});
    CHECK(a.worker->monitors.empty());
    CHECK(b.shutdown.timeout == 0s);
    CHECK(b.worker->stop_command.argv.empty());
    CHECK(b.worker->monitors == Strings{"a"});
    CHECK(b.worker->exec_context.env == std::map<std::string, std::string>{{"A", "1"}, {"B", "3"}});
    CHECK(child_named(tree, "s").shutdown.timeout == forever);
}

TEST_CASE("the environment supplies text, numbers and booleans, and an instance its ID") {
    ::setenv("SUPD_TEST_COUNT", "4", 1);
    ::setenv("SUPD_TEST_EMPTY", "", 1);
    const spec::Tree tree = tree_of(R"(
        supervisor.p = { strategy = "simple_one_for_one", children = ["w"], instances = "${env:SUPD_TEST_COUNT}" }
        [worker.w]
        command = ["app", "${env:SUPD_TEST_EMPTY}", "${env:SUPD_TEST_EMPTY:-{a}}", "$${env:X} $${instance:id} $$ ${Y}",
                   "${env:SUPD_TEST_UNSET:-${env:SUPD_TEST_COUNT}}-${instance:id}"]
        optional = "${env:SUPD_TEST_UNSET:-true}"
        ready = { tcp = "localhost:80${instance:id}" }
    )");
    const spec::Child worker = child_named(tree, "w");
    CHECK(child_named(tree, "p").supervisor->instances == 4);
    CHECK(arguments_of(worker.command, "7") ==
          Strings{"app", "", "{a}", "${env:X} ${instance:id} $$ ${Y}", "4-7"});
    CHECK(worker.optional);
    CHECK(spec::for_instance(worker.worker->ready.probe.target, "7") == "localhost:807");
}

TEST_CASE("a BOM and CRLF change nothing") {
    const spec::Child clean = child_named(tree_of("[worker.w]\ncommand = '''\na\nb\n'''\n"), "w");
    const spec::Child saved =
        child_named(tree_of("\xef\xbb\xbf[worker.w]\r\ncommand = '''\r\na\r\nb\r\n'''\r\n"), "w");
    CHECK(same_process(clean, saved));
}

TEST_CASE("equal workers share one object") {
    std::string text;
    for (int i = 0; i < 200; ++i)
        text += fmt::format("worker.w{0} = {{ command = 'app {0}', nice = {1} }}\n", i, i % 2);
    const spec::Tree tree = tree_of(text);
    const auto& children = tree.root->supervisor->children;
    REQUIRE(children.size() == 200);
    CHECK(children[0]->worker == children[198]->worker);
    CHECK(children[1]->worker == children[199]->worker);
    CHECK(children[1]->worker->exec_context.nice == 1);
    CHECK(children[199]->command.argv == Strings{"app", "199"});
}

TEST_CASE("a worker that is added by hand takes the defaults, and its text literally") {
    const spec::Tree tree = tree_of("defaults = { shutdown = '1s', env = { A = '1' } }");
    const auto added = parse_worker("x", "command = ['app', '${env:NOPE}']\nready = 'exit'\ndirectory = 'd'",
                                    "/here", *tree.defaults);
    REQUIRE(added);
    const spec::Child& child = **added;
    CHECK(child.name == "x");
    CHECK(child.command.argv == Strings{"app", "${env:NOPE}"});
    CHECK(child.restart == spec::Restart::transient);
    CHECK(child.shutdown.timeout == 1s);
    CHECK(child.worker->exec_context.env.at("A") == "1");
    CHECK(child.worker->exec_context.directory == "/here/d");

    CHECK(parse_worker("x", "nice = 99", "/", *tree.defaults).error().message ==
          "nice takes a whole number from -20 to 19, not the number 99\n"
          "worker x has no command; add one, as in command = \"sleep 60\"");
    CHECK(parse_worker("a/b", "command = 'true'", "/", *tree.defaults)
              .error()
              .message.starts_with(R"("a/b" cannot be a name)"));
}

TEST_CASE("a command with split is cut into words after its substitutions") {
    ::setenv("SPLIT_FLAGS", R"(-a "b c" $HOME;*)", 1);
    const spec::Tree tree = tree_of(
        R"(worker.w.command = { split = 'w ${env:SPLIT_FLAGS} ${env:SPLIT_NONE:-} ${env:SUPD_TREE_DIR}/x\ y' })");
    CHECK(child_named(tree, "w").command.argv == Strings{"w", "-a", "b c", "$HOME;*", "/etc/app/x y"});
    check_refused("worker.w.command = { split = ' ' }", "a program's name first");
    check_refused(R"(worker.w.command = { split = "w 'a" })", "a quote is not closed");
    check_refused("worker.w.command = { split = ['w'] }", "a line in quotes");
}

}  // namespace supd::config::test
