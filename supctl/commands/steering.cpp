#include "output.hpp"
#include "supd/base/signals.hpp"

namespace supctl {
namespace {

// Neighbours that live in one supd go in one request. No request is sent until each name has its supd.
template <typename Body>
Result<Exit> send_to_each(const Call& call, const Body& body) {
    const auto top = call.daemon();
    if (!top) return top.error();
    std::vector<std::pair<Daemon, Body>> batches;
    for (const std::string& name : call.texts("NAME")) {
        const auto child = top->resolve(name);
        if (!child) return child.error();
        if (batches.empty() || batches.back().first.socket != child->daemon.socket) {
            batches.emplace_back(child->daemon, body);
        }
        batches.back().second.names.push_back(child->name);
    }
    Result<std::string> result;
    for (const auto& [daemon, batch] : batches) {
        if (result) result = perform(call, daemon, batch);
    }
    return print_result(call, result);
}

Result<Exit> run_start(const Call& call) { return send_to_each(call, request::Start{}); }

Result<Exit> run_stop(const Call& call) {
    return send_to_each(call, request::Stop{.force = call.has("--force")});
}

Result<Exit> run_restart(const Call& call) {
    return send_to_each(call,
                        request::Restart{.cascade = call.has("--cascade"), .rolling = call.has("--rolling")});
}

Result<Exit> run_signal(const Call& call) {
    if (const auto signal = parse_signal(call.text("SIGNAL")); !signal) {
        return with_exit(Exit::bad_call, signal.error());
    }
    return send_to_each(call, request::Signal{.signal = call.text("SIGNAL")});
}

constexpr Parameter some_children[] = {
    {"NAME", "", "A worker, or a supervisor with all below it", Count::at_least_one, Offer::children}};
constexpr Parameter stop_parameters[] = {some_children[0],
                                         {"--force", "", "Kill it at once, also if it is already stopping"}};
constexpr Parameter restart_parameters[] = {
    some_children[0],
    {"--cascade", "", "Also restart the siblings that its crash would take"},
    {"--rolling", "", "Of a pool: one instance at a time, each ready before the next"}};
constexpr Parameter signal_parameters[] = {
    {"SIGNAL", "", "A name such as HUP or SIGUSR1, or a number", Count::one, Offer::signals},
    {"NAME", "", "A worker", Count::at_least_one, Offer::workers}};

constexpr Command steering[] = {
    {"start", "Start a child that is not running", run_start, Reach::changes, some_children,
     R"(It returns when the child is ready. Starting one that runs succeeds.

Example:
  supctl start db web)"},
    {"stop", "Stop a child, and leave its siblings alone", run_stop, Reach::changes, stop_parameters,
     R"(It stays stopped until start or restart names it, or a supervisor above it. A pool's instance is
removed.

Example:
  supctl stop web --timeout 10s || supctl stop web --force)"},
    {"restart", "Stop a child and start it again", run_restart, Reach::changes, restart_parameters,
     R"(Examples:
  supctl restart web
  supctl restart db --cascade
  supctl restart jobs --rolling)"},
    {"signal", "Send a signal to a worker's main process", run_signal, Reach::changes, signal_parameters,
     R"(A worker that dies of it has crashed.

Examples:
  supctl signal HUP proxy
  supctl signal KILL web)"},
};

}  // namespace

CommandGroup steering_commands() { return {"Start and stop", steering}; }

}  // namespace supctl
