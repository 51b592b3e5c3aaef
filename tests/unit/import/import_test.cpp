#include "supd/import/import.hpp"

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>

#include "supd/base/text.hpp"
#include "supd/config/config.hpp"

namespace supd::importer {
namespace {

using Texts = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

bool mentions(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

// Imports a text, and reads the result as supd does.
struct Rig {
    Rig() { REQUIRE(::mkdtemp(directory.data()) != nullptr); }
    ~Rig() { std::filesystem::remove_all(directory); }

    std::string write(const std::string& name, std::string_view text) const {
        const std::filesystem::path path = directory + "/" + name;
        std::filesystem::create_directories(path.parent_path());
        std::ofstream{path} << text;
        return path;
    }

    void convert(std::string_view text) {
        const Result<Imported> result = import_file(write("in", text), {directory});
        REQUIRE_MESSAGE(result, result.error().message);
        imported = *result;
        loaded = config::parse(imported.tree_file, directory + "/supd.toml");
        REQUIRE_MESSAGE(loaded.tree, loaded.report, imported.tree_file);
    }

    std::string error_of(std::string_view text) const {
        const Result<Imported> result = import_file(write("in", text));
        return result ? "no error" : result.error().message.substr(directory.size() + 1);
    }

    const spec::Child& child(std::string_view name) const {
        const spec::Child* found = nullptr;
        spec::walk(*loaded.tree->root, [&](const spec::Child& each) {
            if (each.name == name) found = &each;
        });
        REQUIRE_MESSAGE(found != nullptr, name, " is not in ", imported.tree_file);
        return *found;
    }

    Texts children(std::string_view name) const {
        Texts names;
        for (const spec::ChildPtr& each : child(name).supervisor->children) names.push_back(each->name);
        return names;
    }

    Texts argv(std::string_view name) const { return spec::arguments_of(child(name).command, "7"); }
    const spec::ExecContext& given(std::string_view name) const { return child(name).worker->exec_context; }

    bool warns(std::string_view words) const {
        return mentions(join(imported.warnings, "\n"), words) && mentions(imported.tree_file, words);
    }

    std::string directory = std::filesystem::temp_directory_path() / "supd-import-XXXXXX";
    Imported imported;
    config::Loaded loaded;
};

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
    CHECK(given("web").env == Environment{{"A", "1,2"}, {"B", "x/y"}, {"C", "%"}});
    CHECK(given("web").output == spec::Output{spec::Output::Kind::file, "/var/log/web.log", 1 << 20, 3});
    CHECK(given("web").error_output == spec::Output{});
    CHECK(!child("web").autostart);
    CHECK(child("web").worker->stop_scope == spec::StopScope::family);
    CHECK(child("web").restart == spec::Restart::transient);
    CHECK(child("web").shutdown.timeout == 30s);
    CHECK(child("web").worker->success == std::vector{0, 2});
    CHECK(child("web").worker->stop_signal == SIGQUIT);
    CHECK(imported.warnings.empty());
}

TEST_CASE_FIXTURE(Rig, "groups and programs start by priority, then by name") {
    convert(R"([program:z]
command = z
priority = 1
[program:web]
command = web
[program:jobs]
command = jobs
priority = 5
[program:root]
command = root
[group:web]
programs = web, jobs
priority = 2
)");
    CHECK(children("root") == Texts{"z", "web-group", "root-2"});
    CHECK(children("web-group") == Texts{"jobs", "web"});
    CHECK(child("root").supervisor->intensity == spec::unlimited);
    CHECK(warns(R"("root" is now named "root-2")"));
}

TEST_CASE_FIXTURE(Rig, "numprocs makes a pool only where each process would see the same number") {
    const std::string program = "[program:q]\nnumprocs = 2\nprocess_name = q%(process_num)02d\n";
    convert(program + "command = q");
    CHECK(child("q-pool").supervisor->instances == 2);
    convert(program + "command = q %(process_num)d\nnumprocs_start = 1");
    CHECK(argv("q") == Texts{"q", "7"});
    convert(program + "command = q 80%(process_num)02d\nnumprocs_start = 1");
    CHECK(argv("q02") == Texts{"q", "8002"});
    convert(program + "command = q %(process_num)d of %(numprocs)d");
    CHECK(children("q") == Texts{"q00", "q01"});
    CHECK(argv("q00") == Texts{"q", "0", "of", "2"});
}

TEST_CASE_FIXTURE(Rig, "included files come in order, each with its own directory, and override") {
    write("conf.d/b.conf", "[program:a]\nuser = late\n[include]\nfiles = more");
    write("conf.d/a.conf", "[program:a]\ncommand = %(here)s/a\nuser = early");
    convert("[include]\nfiles = conf.d/*.conf\n  absent/*");
    CHECK(argv("a") == Texts{directory + "/conf.d/a"});
    CHECK(given("a").user == "late");
    CHECK(warns("no file matches"));
    CHECK(warns("files = more is left out"));
}

TEST_CASE_FIXTURE(Rig, "the environment is left for supd to fill in, but for what the file sets") {
    ::setenv("IMPORT_SECRET", "s3cret", 1);
    ::setenv("IMPORT_COUNT", "3", 1);
    convert(R"([supervisord]
environment = SHARED="all"
[program:a]
command = a "%(ENV_IMPORT_SECRET)s" $%(ENV_IMPORT_SECRET)s %(ENV_SHARED)s %(ENV_OWN)s
environment = OWN=mine
stopwaitsecs = %(ENV_IMPORT_COUNT)s
)");
    CHECK(!mentions(imported.tree_file, "s3cret"));
    CHECK(argv("a") == Texts{"a", "s3cret", "$s3cret", "all", "mine"});
    CHECK(given("a").env == Environment{{"OWN", "mine"}, {"SHARED", "all"}});
    CHECK(child("a").shutdown.timeout == 3s);
    CHECK(warns("is now fixed, with IMPORT_COUNT=3"));
}

TEST_CASE_FIXTURE(Rig, "text that looks like a substitution or like TOML stays text") {
    convert(
        "[program:a.\"b]\ncommand = a '${env:X}' '$${instance:id}' $HOME '\x1b\x7f\u009b\"é\\'\nodd\x1b = "
        "1\n [x]");
    CHECK(argv("a.\"b") == Texts{"a", "${env:X}", "$${instance:id}", "$HOME", "\x1b\x7f\u009b\"é\\"});
    CHECK(imported.tree_file.find_first_of("\x1b\x7f\x9b") == std::string::npos);
    CHECK(warns("odd\\x1b = 1\\n[x]"));
}

TEST_CASE_FIXTURE(Rig, "long and continued lines are whole, with a BOM, CRLF and stray spaces") {
    const std::string name(100, 'n');
    const std::string word(5000, 'w');
    convert("\uFEFF [ program: " + name + " ] \r\n  Command : a " + word +
            " # gone\r\n; between\r\n\r\n\t\t\t" + word +
            " ; gone\r\n  environment=\r\n    A=1,\r\n    B=né\r  user=x\r");
    CHECK((argv(name) == Texts{"a", word, word}));
    CHECK(given(name).env == Environment{{"A", "1"}, {"B", "né"}});
    CHECK(given(name).user == "x");
}

TEST_CASE_FIXTURE(Rig, "what cannot be carried over is a comment and a warning") {
    convert(R"([DEFAULT]
user = all
unheard = of
[inet_http_server]
password = hunter2
[eventlistener:mail]
command = crashmail
[program:a]
command = a
startsecs = 5
stdout_syslog = true
colour = red
)");
    for (const char* words : {"unheard = of", "[inet_http_server]", "[eventlistener:mail]", "startsecs = 5",
                              "stdout_syslog = true", "colour = red"}) {
        CHECK_MESSAGE(warns(words), words);
    }
    CHECK(given("a").user == "all");
    CHECK(mentions(imported.tree_file, "#   command = crashmail"));
    CHECK(!mentions(imported.tree_file, "hunter2"));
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

TEST_CASE_FIXTURE(Rig, "a Procfile's release step comes first, and each process gets a port by its line") {
    convert(
        "\uFEFF# the shop\r\napi: api -p $PORT\r\n web : node '${env:X}' \r\nrelease: "
        "migrate\r\njobs:jobs\r\n");
    CHECK(children("root") == Texts{"release", "api", "web", "jobs"});
    CHECK(child("release").worker->ready.kind == spec::Ready::Kind::exit);
    CHECK(argv("web") == Texts{"node", "${env:X}"});
    CHECK(given("api").port_offset == 0);
    CHECK(given("web").port_offset == 100);
    CHECK(given("jobs").port_offset == 300);
    CHECK(!mentions(imported.tree_file, directory));
    CHECK(given("jobs").directory == directory);
    CHECK(mentions(imported.tree_file, "# the shop\n"));
    CHECK(imported.warnings.empty());
}

TEST_CASE_FIXTURE(Rig, "the .env beside a Procfile is used, and its PORT wins") {
    write(".env", "export PORT=80\n");
    convert("web: serve");
    CHECK(given("web").env_file.at(0).path == directory + "/.env");
    CHECK(!given("web").env.contains("PORT"));
}

TEST_CASE_FIXTURE(Rig, "a Procfile's stray and repeated lines are warned of") {
    convert("web: old\nnot a process\nweb: new \\\n  line");
    CHECK(argv("web") == Texts{"new", "line"});
    CHECK(warns("not a process"));
    CHECK(warns("web: old"));
}

TEST_CASE("a file is translated only if it is no tree file") {
    const auto report = [](std::string_view text, const std::string& name) {
        return config::parse(text, name).report;
    };
    CHECK(config::parse("web: serve\r\n", "processes").tree);
    CHECK(config::parse("stray words\nweb: serve\n", "Procfile.dev").translation_warnings.size() == 1);
    CHECK(config::parse("worker.web.command = 'a: b'\n", "Procfile").tree);
    CHECK(mentions(report("[worker.web\n", "Procfile"), "not valid TOML"));
    CHECK(mentions(report("web: serve\n", "supd.toml"), "not valid TOML"));
    CHECK(mentions(report("web serve\n", "Procfile"), "Procfile: error: there is nothing"));
    CHECK(mentions(report("# one\n\nweb: serve\njobs: echo 'open\n", "Procfile"),
                   "Procfile:4: error: command"));
}

}  // namespace
}  // namespace supd::importer
