#include "helpers.hpp"

namespace supd::config::test {

TEST_CASE("a worker's variable replaces that of [defaults], whichever of them is a secret") {
    const spec::Tree tree = tree_of("defaults.env = { A = { file = 'a' }, B = '2', C = { file = '/c' } }\n" +
                                    worker_with("env = { A = '1', B = { file = 'b' } }"));
    const spec::ExecContext exec = child_named(tree, "w").worker->exec_context;
    CHECK(exec.env == std::map<std::string, std::string>{{"A", "1"}});
    CHECK(exec.secrets == std::map<std::string, std::string>{{"B", "/etc/app/b"}, {"C", "/c"}});
}

TEST_CASE("a bad secret, env file, directory or log owner gets its place and its cure") {
    for (const auto& [keys, words] : std::initializer_list<std::pair<const char*, const char*>>{
             {"env.A = { path = 'a' }", R"(3:9: error: A takes text in quotes, or { file = "path" })"},
             {"env.A = { file = '' }", "file takes a path"},
             {"env.A = { file = 'a', optional = true }", R"(unknown key "optional" in A)"},
             {"env_file = { path = 'a' }", "a path, or an array such as"},
             {"env_file = [{ optional = true }]", "has no path; add path"},
             {"env_file = [1]", "env_file takes a path"},
             {"directories = 'data'", "takes an array such as"},
             {"directories = ['//']", "the top of the file system"},
             {"directories = ['a', 'a/']", "this path twice"},
             {"directories = [{ path = 'a', mode = 700 }]", "octal digits in quotes"},
             {"directories = [{ path = 'a', mode = '17777' }]", "octal digits in quotes"},
             {"output = { file = 'a', mode = '4755' }", "octal digits in quotes"},
             {"output = { file = 'a', owner = ':adm' }", "a name or a number"}}) {
        check_refused(worker_with(keys), words);
    }
}

TEST_CASE("the check warns of a directory that two users would take from each other") {
    const Loaded loaded = parse(
        "defaults = { command = 'true', directories = ['/data'] }\n"
        "worker.a.user = 1\nworker.b = {}\nworker.c.user = 1\nworker.d.user = 2",
        "supd.toml", {.warn = true});
    CHECK(loaded.warnings == 1);
    check_says(loaded, "a and d have different users");
}

}  // namespace supd::config::test
