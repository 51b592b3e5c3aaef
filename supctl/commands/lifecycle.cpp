#include "lifecycle.hpp"

#include "output.hpp"
#include "supd/base/signals.hpp"

namespace supctl {
namespace {

// Consecutive names in the same supd go in one request. All names are resolved before any request is sent.
template <typename Body>
Result<std::string> send_for_children(const Invocation& invocation, const Body& body) {
    const auto top = invocation.daemon();
    if (!top) return top.error();
    std::vector<std::pair<Daemon, Body>> batches;
    for (const std::string& name : invocation.texts("NAME")) {
        const auto child = top->resolve(name);
        if (!child) return child.error();
        if (batches.empty() || batches.back().first.socket != child->daemon.socket) {
            batches.emplace_back(child->daemon, body);
        }
        batches.back().second.names.push_back(child->name);
    }
    Result<std::string> result;
    for (const auto& [daemon, batch] : batches) {
        if (result) result = send_request(invocation, daemon, batch);
    }
    return result;
}

template <typename Body>
Result<ExitStatus> run_for_children(const Invocation& invocation, const Body& body) {
    return print_result(invocation, send_for_children(invocation, body));
}

// A name that cannot be looked up is left for the command itself to report.
std::vector<Daemon> running_processes_below(const Daemon& top, const std::vector<std::string>& names) {
    std::vector<Daemon> processes;
    for (const std::string& name : names) {
        const auto child = top.resolve(name);
        const auto tree = child ? child->daemon.tree(child->name) : child.error();
        if (!tree) break;
        for (const Node& node : *tree) {
            if (!node.socket.empty() && node.state == "running") processes.push_back(top.nested_daemon(node));
        }
    }
    return processes;
}

// To its parent a supervisor process is one running child, so each is asked to start what is down inside it.
Result<ExitStatus> run_start(const Invocation& invocation) {
    const auto top = invocation.daemon();
    if (!top) return top.error();
    const std::vector<Daemon> processes = running_processes_below(*top, invocation.texts("NAME"));
    Result<std::string> result = send_for_children(invocation, request::Start{});
    for (const Daemon& process : processes) {
        const auto inner = send_request(invocation, process, request::Start{.names = {"root"}});
        const bool has_exited = !inner && exit_status_of(inner.error()) == ExitStatus::no_daemon;
        if (result && !inner && !has_exited) result = inner.error();
    }
    return print_result(invocation, result);
}

Result<ExitStatus> run_stop(const Invocation& invocation) {
    return run_for_children(invocation, request::Stop{.force = invocation.has("--force")});
}

Result<ExitStatus> run_restart(const Invocation& invocation) {
    if (invocation.has("--surge")) {
        if (!invocation.has("--rolling")) return usage_error("--surge goes only with --rolling; add that");
        return run_for_children(invocation, request::SurgeRestart{});
    }
    return run_for_children(invocation, request::Restart{.cascade = invocation.has("--cascade"),
                                                         .rolling = invocation.has("--rolling")});
}

Result<ExitStatus> run_signal(const Invocation& invocation) {
    if (const auto signal = parse_signal(invocation.text("SIGNAL")); !signal) {
        return with_exit_status(ExitStatus::usage_error, signal.error());
    }
    return run_for_children(invocation, request::Signal{.signal = invocation.text("SIGNAL")});
}

constexpr Parameter some_children[] = {
    {"NAME", "", "A worker, or a supervisor with all below it", Arity::at_least_one, Completion::children}};
constexpr Parameter stop_parameters[] = {some_children[0],
                                         {"--force", "", "Kill it at once, also if it is already stopping"}};
constexpr Parameter restart_parameters[] = {
    some_children[0],
    {"--cascade", "", "Also restart the siblings that its crash would restart"},
    {"--rolling", "", "For a pool: one instance at a time, each ready before the next"},
    {"--surge", "", "With --rolling: first start one extra instance, so that the pool keeps its size"}};
constexpr Parameter signal_parameters[] = {
    {"SIGNAL", "", "A name such as HUP or SIGUSR1, or a number", Arity::one, Completion::signals},
    {"NAME", "", "A worker", Arity::at_least_one, Completion::workers}};

constexpr Command lifecycle_table[] = {
    {"start", "Start a child that is not running", run_start, CommonOptions::change, some_children,
     R"(It returns when the child is ready. Starting one that runs succeeds. For a supervisor, it also starts
the children below that were stopped or have failed, except failed temporary ones, and fills each pool to
the number of instances wanted. If a start fails, the worker's last output is printed.

Example:
  supctl start db web)"},
    {"stop", "Stop a child, and leave its siblings alone", run_stop, CommonOptions::change, stop_parameters,
     R"(It stays stopped until start or restart names it, or a supervisor above it. A pool's instance is
removed.

Example:
  supctl stop web --timeout 10s || supctl stop web --force)"},
    {"restart", "Stop a child and start it again", run_restart, CommonOptions::change, restart_parameters,
     R"(If the start fails, the child stays down until you start it. A supervisor that is restarted loses the
children that add and spawn gave it, and a pool goes back to the instances of the tree file.

Examples:
  supctl restart web
  supctl restart db --cascade
  supctl restart jobs --rolling
  supctl restart web --rolling --surge)"},
    {"signal", "Send a signal to a worker's main process", run_signal, CommonOptions::change,
     signal_parameters,
     R"(A worker that dies of it has crashed.

Examples:
  supctl signal HUP proxy
  supctl signal KILL web)"},
};

}  // namespace

Result<ExitStatus> reload_workers(const Invocation& invocation) {
    for (const std::string_view option : {"--rolling", "--dry-run"}) {
        if (invocation.has(option))
            return usage_error("{} is for a reload of the tree file; leave out either it or the names",
                               option);
    }
    return run_for_children(invocation, request::ReloadWorkers{});
}

CommandGroup lifecycle_commands() { return {"Start and stop", lifecycle_table}; }

}  // namespace supctl
