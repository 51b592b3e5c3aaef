#include "output.hpp"
#include "supctl/attach/attach.hpp"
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

Result<ExitStatus> run_attach(const Invocation& invocation) {
    const auto worker = invocation.resolve(invocation.text("NAME"));
    const Result<std::string> ending = worker ? attach_to_worker(*worker) : worker.error();
    if (!ending) return ending.error();
    print_diagnostic(*ending);
    return ExitStatus::done;
}

constexpr Parameter attach_parameters[] = {
    {"NAME", "", "A running worker that has tty = true", Arity::one, Completion::workers}};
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
    {.name = "attach",
     .summary = "Join a worker's terminal, to use a debugger, a REPL or a full-screen program",
     .run = run_attach,
     .common_options = CommonOptions::connection,
     .parameters = attach_parameters,
     .details = R"(Ctrl-\ detaches. Every other key goes to the worker, Ctrl-C too. Its health checks and its
watchdog pause meanwhile. If stdin is not a terminal, supctl detaches a second after its end.

Examples:
  supctl attach web
  echo where | supctl attach web)",
     .reads_stdin = true},
};

}  // namespace

CommandGroup settings_commands() { return {"Use a worker's settings or terminal", settings_table}; }

}  // namespace supctl
