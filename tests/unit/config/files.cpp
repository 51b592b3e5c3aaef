#include <sys/stat.h>

#include "helpers.hpp"
#include "supd/base/bounds.hpp"

namespace supd::config::test {

TEST_CASE("included files follow by name, each with its own directory and defaults") {
    const Directory directory;
    directory.write("conf.d/20.toml", "worker.late.command = 'true'");
    directory.write("conf.d/10.toml",
                    "defaults.env.B = '2'\nworker.early = { command = 'true', directory = 'd' }");
    const spec::Tree tree =
        tree_in(load(directory.write("supd.toml",
                                     "include = ['conf.d/*.toml', 'none/*', '*.toml']\ndefaults.env.A = "
                                     "'1'\nworker.main.command = 'true'")));
    CHECK(names_in(tree) == Strings{"root", "main", "early", "late"});
    CHECK(child_named(tree, "early").worker->exec_context.directory == directory / "conf.d/d");
    CHECK(child_named(tree, "early").worker->exec_context.env.size() == 2);
    CHECK(child_named(tree, "late").worker->exec_context.env.size() == 1);
    CHECK(tree.defaults->worker->exec_context.env.size() == 1);
}

TEST_CASE("a file that is named by a relative path gives absolute paths") {
    const spec::Tree tree = tree_in(parse(worker_with("directory = 'd'"), "./sub/supd.toml"));
    CHECK(child_named(tree, "w").worker->exec_context.directory ==
          (std::filesystem::current_path() / "sub/d").string());
}

TEST_CASE("an error in an included file is reported there, and makes no names look missing") {
    const Directory directory;
    const std::string main =
        directory.write("supd.toml", "include = ['a.toml']\nsupervisor.root.children = ['w']");
    check_one_error(load(main), "a.toml: No such file");
    directory.write("a.toml", "\n[worker.w");
    check_one_error(load(main), "a.toml:2:");
    directory.write("a.toml", "daemon.cgroup = 'off'\n" + worker_with(""));
    check_one_error(load(main), "move it to the main file");
    directory.write("a.toml", "include = ['supd.toml']\n" + worker_with(""));
    check_one_error(load(main), "includes itself");
}

TEST_CASE("includes are bounded") {
    const Directory directory;
    for (size_t i = 0; i <= bounds::nesting + 1; ++i)
        directory.write(std::to_string(i), fmt::format("include = ['{}']", i + 1));
    check_one_error(load(directory / "0"), "includes inside each other");

    directory.write("large", std::string(bounds::tree_bytes, ' '));
    check_one_error(load(directory.write("supd.toml", "include = ['large']")), "bytes in all files");
}

TEST_CASE("what is not a tree file is refused") {
    const Directory directory;
    check_one_error(load(directory / "missing"), "No such file");
    check_one_error(load(directory / ""), "Is a directory");
    REQUIRE(::mkfifo((directory / "pipe").c_str(), 0600) == 0);
    check_one_error(load(directory / "pipe"), "it is a pipe");
}

TEST_CASE("a supervisor with a file is a process that is ready when it says so") {
    const spec::Child child = child_named(tree_of(R"(
        defaults = { shutdown = "1s", nice = 5 }
        supervisor.s = { file = "s.toml", user = "app", env.A = "1", limits.nofile = 9 })"),
                                          "s");
    REQUIRE(child.is_supervisor_process());
    CHECK(!child.supervisor);
    CHECK(child.shutdown.timeout == forever);
    CHECK(child.worker->ready.kind == spec::Ready::Kind::notify);
    CHECK(child.worker->start_timeout == forever);
    const spec::ExecContext& around = child.worker->exec_context;
    CHECK(around.tree_file == "/etc/app/s.toml");
    CHECK(around.user == "app");
    CHECK(around.env.at("A") == "1");
    CHECK(around.limits.size() == 1);
    CHECK(!around.nice);
}

TEST_CASE("a file that names itself is refused, even through other files") {
    const Directory directory;
    const std::string main = directory.write("a.toml", "supervisor.s.file = 'a.toml'");
    check_one_error(load(main), "names itself");

    directory.write("a.toml", "supervisor.s.file = 'b.toml'");
    directory.write("b.toml", "include = ['c.toml']");
    directory.write("c.toml", "supervisor.s.file = 'link'");
    std::filesystem::create_symlink(main, directory / "link");
    check_one_error(load(main), "c.toml:1:14: error: this file names itself");

    directory.write("a.toml", "supervisor.s.file = 'd.toml'\nsupervisor.t.file = 'd.toml'");
    directory.write("d.toml", worker_with(""));
    CHECK(load(main).tree);
}

TEST_CASE("a check goes into a supervisor's file, with the environment that it will have") {
    const Directory directory;
    const std::string main =
        directory.write("a.toml", "supervisor.s = { file = 'b.toml', user = 0, env.GIVEN = '1' }");
    CHECK(load(main).tree);
    check_one_error(load(main, {.warn = true}), "b.toml: No such file");

    ::setenv("SUPD_TEST_SECRET", "1", 1);
    directory.write("b.toml", worker_with("env = { A = '${env:GIVEN}', B = '${env:SUPD_TEST_SECRET}' }"));
    CHECK(load(main).tree);
    check_one_error(load(main, {.warn = true}), "SUPD_TEST_SECRET is not set");
}

}  // namespace supd::config::test
