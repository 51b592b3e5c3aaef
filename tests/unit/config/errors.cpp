#include "helpers.hpp"
#include "supd/base/bounds.hpp"

namespace supd::config::test {
namespace {

struct Mistake {
    std::string_view text;
    std::string_view message;
};

}  // namespace

TEST_CASE("all errors come at once, in file order, as a compiler prints them") {
    const Loaded loaded = parse(
        "[supervisor.root]\r\nchildren = [\"é\", \"wbe\"]\r\n[worker.web]\r\n\tcomand = \"x\"\r\n"
        "[worker.\"é\"]\r\ncommand = \"x\"\r\nshutdown = 5000\r\n");
    CHECK(!loaded.tree);
    CHECK(loaded.errors == 3);
    CHECK(loaded.report ==
          "supd.toml:2:18: error: root lists \"wbe\", but there is no worker or supervisor of that name; did "
          "you mean \"web\"?\n"
          "    2 | children = [\"é\", \"wbe\"]\n"
          "      |                  ^\n"
          "supd.toml:4:2: error: unknown key \"comand\" in [worker.web]; did you mean \"command\"?\n"
          "    4 | \tcomand = \"x\"\n"
          "      | \t^\n"
          "supd.toml:7:12: error: shutdown: 5000 has no unit; write \"5000ms\" for milliseconds or \"5000s\" "
          "for seconds\n"
          "    7 | shutdown = 5000\n"
          "      |            ^\n");
}

TEST_CASE("a bad worker key gives one error, with its cause") {
    const Mistake mistakes[] = {
        {"Restart = 'transient'", R"(did you mean "restart"?)"},
        {"cwd = '/'", R"(did you mean "directory"?)"},
        {"zzz = 1", "its keys are command, success"},
        {"include = ['a']", "move it to the top of the file"},
        {"strategy = 'one_for_all'", "a supervisor's key"},
        {"restart = 'permanant'", R"(did you mean "permanent"?)"},
        {"restart = 1", "not the number 1"},
        {"optional = 'true'", "without quotes"},
        {"shutdown = 'infinty'", R"(did you mean "infinity"?)"},
        {"shutdown = 1.5", R"("1.5ms" for milliseconds)"},
        {"shutdown = 2024-01-01", "not a date"},
        {"start_timeout = 0", "above 0"},
        {"start_retries = -1", R"(, or "infinity")"},
        {"stop_signal = 'TREM'", R"(did you mean "TERM"?)"},
        {"stop_command = []", "is empty"},
        {"stop_command = ['', 'a']", "a program's name first"},
        {"stop_command = ['sleep', 1]", "words in quotes"},
        {"stop_command = 'echo \"a'", "is never closed"},
        {R"(stop_command = "a\u0000b")", "NUL"},
        {R"(env = { "A\u0000" = "b" })", "cannot name a variable"},
        {"env = ['A=1']", "a table such as"},
        {"env.A = '${env:SUPD_TEST_UNSET}'", "SUPD_TEST_UNSET is not set"},
        {"env.A = '${env:A'", "no closing"},
        {"env.A = '${env:A:b}'", "names no variable"},
        {"env.A = '${instance:name}'", "only ${instance:id}"},
        {"env.A = '${instance:id}'", "w is in no pool"},
        {"nice = '${env:SUPD_TEST_UNSET:-x}'", R"(which is "x")"},
        {"watchdog = '${instance:id}s'", "the same for every instance"},
        {"success = [256]", "from 0 to 255"},
        {"umask = 22", "octal digits in quotes"},
        {"user = 'a:'", ":group"},
        {"limits.nofiles = 1", R"(did you mean "nofile"?)"},
        {"limits.nofile = { soft = 2, hard = 1 }", "no higher than hard"},
        {"output = 'out.log'", R"({ file = "path" })"},
        {"output.keep = 1", "has no file"},
        {"output = { file = 'a', max_size = 0 }", R"(or "infinity")"},
        {"output = { file = 'a', owner_only = true, mode = '644' }", "owner_only decides"},
        {"output = { file = 'a', create_mode = '666', mode = '644' }", "create_mode has no effect"},
        {"output = { file = 'a${instance:id}', clear_at_boot = true }", "cannot tell which files"},
        {"output = { file = 'f', max_size = '99999999999TB' }", "a size such as"},
        {"ready = {}", "exactly one of"},
        {"ready = { fd = 3, tcp = ':80' }", "exactly one of"},
        {"ready.fd = 1", "from 3"},
        {"ready.tcp = 'localhost'", "not an address"},
        {"ready.http = 'https://localhost'", "no TLS"},
        {"ready.log = 'up'\noutput = 'null'", "would never see"},
        {"health.interval = '1s'", "exactly one of"},
        {"health = { tcp = ':80', timeout = 0 }", R"("1ms" or more)"},
        {"on_down = { signal = 'HUP', command = 'x' }", "exactly one of"},
        {"listen = ['80']", "tcp:host:port"},
        {"listen = ['tcp:example.invalid:80']", "an IP address"},
        {"listen = ['tcp::80', 'tcp::80']", "twice"},
        {"listen_mode = '600'", R"(needs a "unix:path")"},
        {"listen = ['tcp::80']\nready.fd = 3", "use fd = 4"},
        {"fd_store = 2\nready.fd = 4", "use fd = 5"},
        {"listen = ['tcp:0.0.0.0:80']\nready.tcp = 'localhost:80'", "would always succeed"},
        {"listen = ['unix:s']\nready.unix = './s'", "would always succeed"},
        {"links = ['w']", "the worker itself"},
        {"links = ['root']", "links join workers"},
        {"monitors = ['dbb']\n[worker.db]\ncommand = 'true'", R"(did you mean "db"?)"},
        {"significant = true\n[supervisor.root]\nauto_shutdown = 'any_significant'", "but permanent"},
        {"significant = true\nrestart = 'transient'", "set auto_shutdown"},
    };
    for (const auto& [keys, message] : mistakes) check_refused(worker_with(keys), message);
}

TEST_CASE("a ready that only looks like one of the held sockets is fine") {
    CHECK(parse(worker_with("listen = ['udp::80', 'tcp::81']\nready.tcp = 'localhost:80'")).tree);
    CHECK(parse(worker_with("listen = ['tcp::80']\nready.http = 'http://localhost/'")).tree);
    CHECK(parse(worker_with("listen = ['tcp::80']\nready.fd = 4")).tree);
}

TEST_CASE("a bad tree gives one error, with its cause") {
    const Mistake mistakes[] = {
        {"worker.x = {}", "has no command"},
        {"worker.x = 'true'", "is not a table"},
        {"workers.x.command = 'true'", R"(did you mean "worker"?)"},
        {"command = 'true'", "put it below [worker.NAME]"},
        {"defaults.nice = 99", "from -20 to 19"},
        {"daemon.log = 'raw'", "unknown key"},
        {"worker.'a@1'.command = 'true'", "reserved for pool instances"},
        {"worker.root.command = 'true'", "the top supervisor"},
        {"supervisor.w.children = []", "the name w is taken, at supd.toml:1"},
        {"supervisor.root.children = []", "no supervisor lists w"},
        {"supervisor.root.children = 'w'", "an array of names"},
        {"supervisor.root.children = ['w', 'w']", "lists w twice"},
        {"supervisor.root.children = ['w', 'other']", "add [worker.other]"},
        {"supervisor.a.children = ['w']\nsupervisor.b.children = ['w']", "already a child of a"},
        {"supervisor.a.children = ['a']", "cycle a -> a"},
        {"supervisor.a.children = ['b', 'w']\nsupervisor.b.children = ['a']", "cycle a -> b -> a"},
        {"supervisor.a.children = ['root']", "makes a cycle"},
        {"supervisor.root.shutdown = '1s'", "shutdown_timeout in [daemon]"},
        {"supervisor.root.restart = 'transient'", "root has no parent"},
        {"supervisor.root.file = 'x.toml'", "takes no file"},
        {"supervisor.a = { file = 'x.toml', children = [] }", "does not go with file"},
        {"supervisor.a.user = 'nobody'", "only with file"},
        {"supervisor.a.command = 'true'", "a worker's key"},
        {"supervisor.root = { strategy = 'one_for_all', parallel = true }", "parallel goes only with"},
        {"supervisor.root.instances = 2", "only a pool"},
        {"supervisor.root = { strategy = 'simple_one_for_on', instances = 2 }", "did you mean"},
        {"supervisor.a.strategy = 'simple_one_for_one'", "exactly one child"},
        {"supervisor.root.period = 0", R"("1ms" or more)"},
        {"supervisor.root.backoff = true", "takes false, or a table"},
        {"supervisor.root.backoff = { min = '2s', max = '1s' }", "longer than its max"},
    };
    for (const auto& [text, message] : mistakes)
        check_refused(std::string{text} + "\nworker.w.command = 'true'", message);
}

TEST_CASE("text that is not TOML is refused with advice") {
    using namespace std::string_view_literals;
    const Mistake mistakes[] = {
        {"[worker.w]\nshutdown = 5s", "text needs quotes"},
        {"[worker.w]\nrestart = transient", "text needs quotes"},
        {"[worker.w]\ncommand = sleep 1", "text needs quotes"},
        {"[worker.w]\ncommand = \"a\n", "supd.toml:2:"},
        {"[worker.w]\n[worker.w]", "keep one of the two"},
        {"[[worker]]", "write [worker.NAME]"},
        {"# caf\xe9\n", "save the file as UTF-8"},
        {"\xff\xfe[\0w\0"sv, "UTF-16"},
        {"\0[\0w"sv, "UTF-16"},
        {"a = 1\n\0"sv, "supd.toml:2:1: error: the file holds a NUL"},
        {"[worker.w]\rcommand = 'a'\r", "LF or CRLF"},
        {"[worker.w]\ncommand =\u00a0'a'", "no-break space"},
        {"[.]", "not valid TOML"},
        {"a=[}]", "not valid TOML"},
        {"a=é", "not valid TOML"},
    };
    for (const auto& [text, message] : mistakes) check_refused(text, message);
}

TEST_CASE("a report cannot drive a terminal, and stays short") {
    const Loaded escape = parse("\"\\u001b[2J\" = 1 # \xc2\x9b");
    check_one_error(escape, "\\x1b[2J");
    CHECK(escape.report.find_first_of("\x1b\x9b") == std::string::npos);

    const Loaded long_line =
        parse(worker_with(repeated(" ", 10'000) + "nice = '" + repeated("é", 10'000) + "'"));
    check_one_error(long_line, "nice takes");
    CHECK(long_line.report.size() < 2000);

    const Loaded many = parse(worker_with("success = [" + repeated("-1,", 1500) + "]"));
    CHECK(many.errors == 1500);
    CHECK(many.report.ends_with("and 500 more, not shown\n"));
}

TEST_CASE("each bound is refused by name") {
    check_refused(std::string(bounds::tree_bytes + 1, ' '), "larger than the limit");
    check_refused(repeated("a.", 300'000) + "a = 1", "more parts than the limit");
    check_refused(repeated("a.b.c.d.e.f = 1\n", bounds::key_dots / 5 + 1), "more dots than the limit");
    check_refused("a = [" + repeated("1,", bounds::file_values) + "]", "more values than the limit");
    check_refused("a = " + repeated("[", 1000), "nested");
    check_refused(worker_with("stop_command = '" + repeated("$(", 1000) + "'"), "nest more than");
    check_refused(worker_with("user = '" + repeated("${env:SUPD_TEST_UNSET:-", 99) + repeated("}", 99) + "'"),
                  "nest more than");
    CHECK(parse(worker_with("env.A = \"\\\"" + repeated(".", 999) + "\" # " + repeated(".", 999))).tree);

    const auto chain = [](size_t depth) {
        std::string text = "supervisor.s1.children = []\n";
        for (size_t i = 1; i < depth; ++i)
            text += fmt::format("supervisor.s{}.children = ['s{}']\n", i + 1, i);
        return text;
    };
    CHECK(parse(chain(bounds::nesting)).tree);
    check_refused(chain(bounds::nesting + 1), "nest deeper than the limit");

    check_refused(R"(
        supervisor.a = { strategy = "simple_one_for_one", instances = 1000, children = ["b"] }
        supervisor.b = { strategy = "simple_one_for_one", instances = 999, children = ["w"] }
        worker.w.command = "true")",
                  "more children than the limit");

    std::string heavy = "defaults = { command = 'true', env.A = '" + std::string(bounds::mib, 'a') + "' }\n";
    for (int i = 0; i < 200; ++i) heavy += fmt::format("[worker.w{}]\n", i);
    check_refused(heavy, "grows past the limit");
}

}  // namespace supd::config::test
