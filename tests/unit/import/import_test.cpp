#include "rig.hpp"

namespace supd::importer {
namespace {

TEST_CASE_FIXTURE(Rig, "a Procfile's release step comes first, and each process gets a port by its line") {
    convert(
        "\uFEFF# the shop\r\napi: api -p $PORT\r\n web : node '${env:X}' \r\nrelease: "
        "migrate\r\njobs:jobs\r\n");
    CHECK(children("root") == Texts{"release", "api", "web", "jobs"});
    CHECK(child("release").worker->ready.kind == spec::Ready::Kind::exit);
    CHECK(argv("web") == Texts{"node", "${env:X}"});
    CHECK(given("web").stdin_open);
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
    CHECK(config::parse("[supervisord]\nnodaemon=true\n", "valid-as-toml.conf").tree);
    CHECK(config::parse("[worker.a]\ncommand = '''cat <<E\n[supervisord]\nE'''\n", "tree.conf")
              .tree->root->supervisor->children.size() == 1);
    CHECK(mentions(report("[worker.web\n", "Procfile"), "not valid TOML"));
    CHECK(mentions(report("web: serve\n", "supd.toml"), "not valid TOML"));
    CHECK(mentions(report("web serve\n", "Procfile"), "Procfile: error: there is nothing"));
    CHECK(mentions(report("# one\n\nweb: serve\njobs: echo 'open\n", "Procfile"),
                   "Procfile:4: error: command"));
}

}  // namespace
}  // namespace supd::importer
