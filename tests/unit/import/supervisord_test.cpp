#include <pwd.h>

#include "rig.hpp"

namespace supd::importer {
namespace {

Environment environment_of(const std::string& name, Environment own) {
    own.insert(
        {{"SUPERVISOR_ENABLED", "1"}, {"SUPERVISOR_GROUP_NAME", name}, {"SUPERVISOR_PROCESS_NAME", name}});
    return own;
}

TEST_CASE_FIXTURE(Rig, "a program's settings carry over, without a warning") {
    convert(R"([program:web]
command = /bin/web --title "a b" 'c\d' e\ f ""  ; a comment
directory = %(here)s/app
user = www-data
umask = 27
environment = A="1,2",B=x/y, C='%%'
autostart = no
autorestart = unexpected
exitcodes = 0, 2
stopsignal = sigquit
stopasgroup = true
stopwaitsecs = 30
stdout_logfile = /var/log/%(program_name)s.log
stdout_logfile_maxbytes = 1MB
stdout_logfile_backups = 3
)");
    CHECK(argv("web") == Texts{"/bin/web", "--title", "a b", "c\\d", "e f", ""});
    CHECK(given("web").directory == directory + "/app");
    CHECK(given("web").user == "www-data");
    CHECK(given("web").umask == 027U);
    CHECK(given("web").env == environment_of("web", {{"A", "1,2"}, {"B", "x/y"}, {"C", "%"}}));
    CHECK(given("web").output.path == "/var/log/web.log");
    CHECK(given("web").output.max_size == 1 << 20);
    CHECK(given("web").output.keep == 3);
    CHECK(given("web").error_output == spec::Output{});
    CHECK(!child("web").starts_at_boot());
    CHECK(child("web").worker->stop_scope == spec::StopScope::family);
    CHECK(child("web").restart == spec::Restart::transient);
    CHECK(child("web").shutdown.timeout == 30s);
    CHECK(child("web").worker->success == std::vector{0, 2});
    CHECK(child("web").worker->stop_signal == SIGQUIT);
    CHECK(imported.warnings.empty());
}

TEST_CASE_FIXTURE(Rig, "included files come in order, each with its own directory, and override") {
    write("conf.d/b.conf", "[program:a]\nuser = late\n[include]\nfiles = more");
    write("conf.d/a.conf", "[program:a]\ncommand = %(here)s/a\nuser = early");
    convert("[include]\nfiles = conf.d/*.conf\n  absent/*");
    CHECK(argv("a") == Texts{directory + "/conf.d/a"});
    CHECK(given("a").user == "late");
    CHECK(warns("no file matches"));
    CHECK(imported.warnings.size() == 1);
}

TEST_CASE_FIXTURE(Rig, "a section inherits from [DEFAULT], with its own file's directory") {
    write("conf.d/a.conf", "[program:a]\ncommand = a");
    write("conf.d/directory.conf/file", "");
    CHECK(run("[DEFAULT]\ndirectory = %(here)s\n[include]\nfiles = conf.d/*.conf\n[program:b]\ncommand = b")
              .empty());
    CHECK(given("a").directory == directory + "/conf.d");
    CHECK(given("b").directory == directory);
    CHECK(loaded.inputs.patterns == Texts{directory + "/conf.d/*.conf"});
}

TEST_CASE_FIXTURE(Rig, "the environment is left for supd to fill in, but for what the file sets") {
    ::setenv("IMPORT_SECRET", "s3cret", 1);
    ::setenv("IMPORT_COUNT", "3", 1);
    ::setenv("IMPORT_ON", "false", 1);
    convert(R"([supervisord]
environment = SHARED="all"
[program:a]
command = a "%(ENV_IMPORT_SECRET)s" $%(ENV_IMPORT_SECRET)s %(ENV_SHARED)s %(ENV_OWN)s
environment = OWN=mine
stopwaitsecs = %(ENV_IMPORT_COUNT)s
autostart = %(ENV_IMPORT_ON)s
priority = %(ENV_IMPORT_COUNT)s
)");
    CHECK(!mentions(imported.tree_file, "s3cret"));
    CHECK(argv("a") == Texts{"a", "s3cret", "$s3cret", "all", "mine"});
    CHECK(given("a").env == environment_of("a", {{"OWN", "mine"}, {"SHARED", "all"}}));
    CHECK(child("a").shutdown.timeout == 3s);
    CHECK(mentions(imported.tree_file, R"(shutdown = "${env:IMPORT_COUNT}s")"));
    CHECK(mentions(imported.tree_file, R"(start_at_boot = "${env:IMPORT_ON}")"));
    CHECK(!child("a").starts_at_boot());
    CHECK(warns("priority = %(ENV_IMPORT_COUNT)s is now fixed, with IMPORT_COUNT=3"));
    CHECK(imported.warnings.size() == 1);
}

TEST_CASE_FIXTURE(Rig,
                  "a command is split after its variables are expanded, by supd and by an import alike") {
    ::setenv("IMPORT_FLAGS", "-a 'b c' $HOME", 1);
    ::setenv("IMPORT_NONE", "", 1);
    const std::string text =
        "[program:a]\ncommand = a %(ENV_IMPORT_FLAGS)s %(ENV_IMPORT_NONE)s \"%(ENV_IMPORT_NONE)s\"";
    const Texts words{"a", "-a", "b c", "$HOME", ""};
    CHECK(run(text).empty());
    CHECK(argv("a") == words);
    convert(text);
    CHECK(argv("a") == words);
    CHECK(!mentions(imported.tree_file, "b c"));
    CHECK(imported.warnings.empty());
}

TEST_CASE_FIXTURE(Rig, "only some keys see the program's environment, which overrides all others") {
    ::setenv("IMPORT_USER", "outer", 1);
    CHECK(run(R"([supervisord]
environment = SUPERVISOR_GROUP_NAME=all,A=all,B="%%%%"
[program:a]
command = a %(ENV_IMPORT_USER)s ${env:IMPORT_USER}
user = %(ENV_IMPORT_USER)s
serverurl = unix:///own
environment = IMPORT_USER=own,A="%(ENV_A)s+",SUPERVISOR_ENABLED=0
)")
              .empty());
    CHECK(argv("a") == Texts{"a", "own", "${env:IMPORT_USER}"});
    CHECK(given("a").user == "outer");
    CHECK(given("a").env == Environment{{"A", "all+"},
                                        {"B", "%"},
                                        {"IMPORT_USER", "own"},
                                        {"SUPERVISOR_ENABLED", "0"},
                                        {"SUPERVISOR_GROUP_NAME", "all"},
                                        {"SUPERVISOR_PROCESS_NAME", "a"},
                                        {"SUPERVISOR_SERVER_URL", "unix:///own"}});
}

TEST_CASE_FIXTURE(Rig, "formats, numbers and comments are read as Python reads them") {
    ::setenv("IMPORT_HASH", "0123456789", 1);
    CHECK(run(R"([program:a]
command = a %(ENV_IMPORT_HASH).7s '%(process_num)-4s' %(process_num)+04d %(process_num)x x;y ;z # gone )"
              "\uFFFD"
              R"(
numprocs_start = +1_1
startsecs = -1
startretries = 99999999999999999999
umask = 0o27
exitcodes =
)")
              .empty());
    CHECK(argv("a") == Texts{"a", "0123456", "11  ", "+011", "b", "x;y", ";z"});
    CHECK(child("a").worker->min_uptime == 0s);
    CHECK(child("a").worker->success.empty());
    CHECK(given("a").umask == 027U);
}

TEST_CASE_FIXTURE(Rig, "an import names nothing below the tree file by its full path") {
    convert(
        "[program:a]\ncommand = %(here)s/a\nenvironment = DATA=%(here)s/data\ndirectory = %(here)s\n"
        "stdout_logfile = " +
        directory + "/a.log\nstderr_logfile = ~root/a.err");
    CHECK(!mentions(imported.tree_file, directory));
    loaded = config::parse(imported.tree_file, "/copy/supd.toml");
    CHECK(argv("a") == Texts{"/copy/a"});
    CHECK(given("a").env.at("DATA") == "/copy/data");
    CHECK(given("a").directory == "/copy");
    CHECK(given("a").output.path == "/copy/a.log");
    CHECK(given("a").error_output->path == std::string{::getpwnam("root")->pw_dir} + "/a.err");
}

TEST_CASE_FIXTURE(Rig, "what most workers have is written once") {
    convert(
        "[program:a]\ncommand = a\nuser = www\n[program:b]\ncommand = b\nuser = www\n"
        "[program:c]\ncommand = c\nstopwaitsecs = 3");
    CHECK(loaded.tree->defaults->shutdown.timeout == 10s);
    CHECK(imported.tree_file.find("start_retries") == imported.tree_file.rfind("start_retries"));
    CHECK(child("c").shutdown.timeout == 3s);
    CHECK(given("b").user == "www");
    CHECK(given("c").user.empty());
}

TEST_CASE_FIXTURE(Rig, "text that looks like a substitution or like TOML stays text") {
    convert(
        "[program:a.\"b]\ncommand = a '${env:X}' '$${instance:id}' $HOME '\x1b\x7f\u009b\"é\\'\nodd\x1b = "
        "1\n [x]");
    CHECK(argv("a.\"b") == Texts{"a", "${env:X}", "$${instance:id}", "$HOME", "\x1b\x7f\u009b\"é\\"});
    CHECK(imported.tree_file.find_first_of("\x1b\x7f\x9b") == std::string::npos);
}

TEST_CASE_FIXTURE(Rig, "long and continued lines are whole, with a BOM, CRLF and stray spaces") {
    const std::string name(100, 'n');
    const std::string word(5000, 'w');
    convert("\uFEFF [program: " + name + " ] \r\n  Command : a " + word +
            " # gone\r\n; between\r\n\r\n\t\t\t" + word +
            " ; gone\r\n  environment=\r\n    A=1,\r\n    B=né\r  user=x\r");
    CHECK((argv(name) == Texts{"a", word, word}));
    CHECK(given(name).env == environment_of(name, {{"A", "1"}, {"B", "né"}}));
    CHECK(given(name).user == "x");
}

TEST_CASE_FIXTURE(Rig, "what is left out takes one warning, and what supervisord ignores takes none") {
    convert(R"([DEFAULT]
unheard = of
[supervisord]
logfile = /tmp/supervisord.log
loglevel = %(ENV_IMPORT_UNSET)s
logfile_backups = %(ENV_IMPORT_UNSET)s
pidfile = /tmp/supervisord.pid
[unix_http_server]
file = /tmp/supervisor.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[inet_http_server]
port = 9001
username = admin
password = hunter2
[fcgi-program:php]
command = php-cgi
[ program:stray]
command = stray
[program:a]
command = a
colour = %(red)s
)");
    CHECK(children("root") == Texts{"a"});
    REQUIRE(imported.warnings.size() == 1);
    CHECK(
        imported.warnings[0].ends_with("in:12: warning: supd leaves out [inet_http_server] (XML-RPC and the "
                                       "web page) and [fcgi-program:php] (FastCGI)"));
    CHECK(!mentions(imported.tree_file, "hunter2"));
}

TEST_CASE_FIXTURE(Rig, "a command that seems to leave a daemon behind is warned of") {
    const auto is_warned_of = [&](const std::string& command) {
        convert("[program:a]\ncommand = " + command);
        return warns("leave a daemon behind");
    };
    for (const char* command :
         {"service nginx start", "/etc/init.d/cron restart", "bash -lc 'cd /; nohup app &'",
          "sh -c 'setup && service x start'", "/usr/sbin/sshd", "cron", "mongod --fork"})
        CHECK_MESSAGE(is_warned_of(command), command);
    for (const char* command : {"sh -c 'service x start && tail -f log'", "sh -c 'a & b & wait'", "sshd -D",
                                "cron -f", "sh", "postfix start-fg", "apachectl start -DFOREGROUND",
                                "rsync --daemon --no-detach", "redis-server --daemonize no", "npm start"})
        CHECK_MESSAGE(!is_warned_of(command), command);
}

TEST_CASE_FIXTURE(Rig, "supd refuses what supervisord refuses, and loads what it loads") {
    const std::pair<std::string, std::string> refused[] = {
        {"numprocs = 2", "in:1: error: process_name in [program:a]: with numprocs above 1"},
        {"process_name = a b", R"(in:3: error: process_name in [program:a]: "a b" has a space)"},
        {"stopasgroup = 1\nkillasgroup = 0", "in:4: error: killasgroup in [program:a]"},
        {"user = %(ENV_IMPORT_UNSET)s",
         "in:3: error: user in [program:a]: the environment variable IMPORT_UNSET is not set"},
        {"[include]", "in:3: error: files in [include]: it is missing"},
    };
    for (const auto& each : refused) {
        const std::string error = run("[program:a]\ncommand = a\n" + each.first);
        CHECK_MESSAGE(error.starts_with(each.second), error);
    }
    for (const std::string command : {"", "a 'b", "date +%s"}) {
        CHECK(run("[program:a]\ncommand = " + command).empty());
        CHECK(imported.warnings.size() == 1);
    }
}

TEST_CASE_FIXTURE(Rig, "a bad file is refused, with the place and the cause") {
    const std::pair<std::string, std::string> cases[] = {
        {"user = x", "in:1: command in [program:a]: it is missing"},
        {"command = a 'b", "in:2: command in [program:a]: a quote is not closed"},
        {"command = date +%s", R"(in:2: command in [program:a]: "%s" is not of the form)"},
        {"command = %(nope)s", "in:2: command in [program:a]: %(nope)s is not known"},
        {"command = a\nenvironment = A=1 B=2", "in:3: environment in [program:a]: expected KEY="},
        {"command = a\nautorestart = maybe", R"(in:3: autorestart in [program:a]: "maybe")"},
        {"command = a\nnumprocs = 99999999999", "in:3: numprocs in [program:a]: "},
        {"command = a\nstray words", "in:3: expected a [section]"},
        {"command = caf\xe9", "in:2: this is not UTF-8"},
        {"command = a\n[group:g]\nprograms = b", "in:4: programs in [group:g]: there is no [program:b]"},
    };
    for (const auto& each : cases) {
        const std::string error = error_of("[program:a]\n" + each.first);
        CHECK_MESSAGE(error.starts_with(each.second), error);
    }
    CHECK(error_of("").starts_with("in: there is nothing to import"));
    CHECK(error_of("[Unit]\nDescription=x").starts_with("in: there is nothing to import"));
}

}  // namespace
}  // namespace supd::importer
