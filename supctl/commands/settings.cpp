#include "output.hpp"
#include "supctl/exec/exec.hpp"

namespace supctl {
namespace {

Result<ExitStatus> run_show(const Invocation& invocation) {
    return run_for_child(invocation, request::Show{},
                         [](const Json& result) { return result["toml"].text(); });
}

Result<ExitStatus> run_exec(const Invocation& invocation) {
    if (invocation.trailing.empty()) return usage_error("exec needs a command, after --");
    const auto worker = invocation.resolve(invocation.text("NAME"));
    if (!worker) return worker.error();
    return exec_as_worker(*worker, invocation.trailing);
}

constexpr Parameter show_parameters[] = {
    {"NAME", "", "A worker, a supervisor, or a pool's template", Arity::one, Completion::children}};
constexpr Parameter exec_parameters[] = {
    {"NAME", "", "A worker, which need not be running", Arity::one, Completion::workers}};

constexpr Command settings_table[] = {
    {"show", "Print a child's settings in effect, as TOML", run_show, CommonOptions::query, show_parameters,
     R"([defaults] and ${env:...} are filled in. Values from a secret's file or an env_file are never shown.

Example:
  supctl show web)"},
    {.name = "exec",
     .summary = "Run a command with a worker's user, environment, directory and limits",
     .run = run_exec,
     .common_options = CommonOptions::connection,
     .parameters = exec_parameters,
     .details = R"(The command has your streams and your terminal, and supctl exits as it does.

Examples:
  supctl exec db -- psql shop
  supctl exec web -- sh -c 'echo "$DATABASE_URL"')",
     .trailing_name = "COMMAND...",
     .runs_trailing = true},
};

}  // namespace

CommandGroup settings_commands() { return {"Use a worker's settings", settings_table}; }

}  // namespace supctl
