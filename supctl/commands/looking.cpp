#include <algorithm>

#include "output.hpp"
#include "supctl/client/health.hpp"
#include "supctl/views/log_line.hpp"
#include "supctl/views/status.hpp"
#include "supd/base/text.hpp"
#include "supd/report/plan.hpp"

namespace supctl {
namespace {

Result<Exit> run_status(const Call& call) {
    const auto child = call.resolve(call.text("NAME"));
    if (!child) return child.error();
    if (call.has("--json")) return print_result(call, child->daemon.status(child->name));
    const auto tree = child->daemon.tree(child->name);
    if (!tree) return tree.error();
    return print(draw_status(*tree, Style::of_stdout()));
}

Result<Exit> run_health(const Call& call) {
    const auto daemon = call.daemon();
    if (!daemon) return daemon.error();
    const auto problems = find_problems(*daemon, call.texts("NAME"));
    if (!problems) return problems.error();
    auto printed = print(call.has("--json") ? health_json(*problems) + "\n" : health_text(*problems));
    if (!printed || problems->empty()) return printed;
    return Exit::failed;
}

// A supervisor process tells its story in its own names, so the reader is told whose they are.
template <typename Body>
Result<Exit> tell_about_child(const Call& call, Body body) {
    const auto child = call.resolve(call.text("NAME"));
    if (!child) return child.error();
    body.name = child->name;
    const auto result = perform(call, child->daemon, body);
    const std::string process = printable(child->daemon.process());
    if (!result || call.has("--json") || process.empty()) return print_result(call, result, text_of);
    return print(fmt::format("In {0}, where \"root\" and \"supd\" mean {0} itself:\n{1}", process,
                             text_of(Json{*result})));
}

Result<Exit> run_why(const Call& call) { return tell_about_child(call, request::Why{}); }

Result<Exit> run_plan(const Call& call) {
    const std::string action = call.text("ACTION");
    if (call.has("NAME") == (action == "shutdown")) {
        return bad_call("plan {} {}", action, call.has("NAME") ? "takes no NAME" : "needs a NAME");
    }
    if (call.has("--file")) {
        return print_result(call, report::plan_of_file(call.text("--file"), action, call.text("NAME")),
                            text_of);
    }
    return tell_about_child(call, request::Plan{.action = call.choice("ACTION", request::Plan{}.action)});
}

// A child cannot be asked about until the supervisor process that has it listens.
Result<> await_processes_above(const Call& call, const std::string& address) {
    const size_t slash = address.rfind('/');
    if (slash == std::string::npos || slash == 0) return {};
    const std::string above = address.substr(0, slash);
    if (auto reachable = await_processes_above(call, above); !reachable) return reachable;
    if (const auto child = call.resolve(address); child && child->daemon.ask({request::Ping{}})) return {};
    const auto process = call.resolve(above);
    if (!process) return process.error();
    const auto running = perform(call, process->daemon, request::Wait{process->name});
    if (!running) return running.error();
    return {};
}

Result<Exit> run_wait(const Call& call) {
    request::Wait wait;
    wait.state = call.choice("--state", wait.state);
    if (const auto reachable = await_processes_above(call, call.text("NAME")); !reachable)
        return reachable.error();
    return report_on_child(call, wait);
}

Result<Exit> run_monitor(const Call& call) {
    return report_on_child(call, request::Monitor{}, [](const Json& down) { return down.dump() + "\n"; });
}

// Prints a stream's items, with one write for all that arrive together.
Result<Exit> print_items(const Call& call, const Daemon& daemon, const request::Any& body, Wording wording) {
    const bool as_json = call.has("--json");
    std::string pending;
    Listener listener;
    listener.item = [&](const std::string& item) {
        pending += (as_json ? item : wording(Json{item})) + "\n";
    };
    listener.missed = [&](uint64_t count) {
        pending += as_json ? protocol::missed_line(count)
                           : fmt::format("[{} left out here, because this was read too slowly]\n", count);
    };
    listener.caught_up = [&]() -> Result<> {
        if (const auto printed = print(std::exchange(pending, {})); !printed) return printed.error();
        return {};
    };
    const auto ended = daemon.ask({body}, listener);
    auto printed = print(pending);
    if (ended) return printed;
    return exit_of(ended.error()) == Exit::timed_out ? timeout_of(call) : ended.error();
}

Result<Exit> run_logs(const Call& call) {
    request::Logs logs{.follow = call.has("--follow")};
    const auto lines = call.number("--lines", logs.lines);
    if (!lines) return lines.error();
    const auto child = call.resolve(call.text("NAME"));
    if (!child) return child.error();
    logs.name = child->name;
    logs.lines = *lines;
    return print_items(call, child->daemon, logs, [](const Json& item) { return LogLine::of(item).text(); });
}

Result<Exit> run_events(const Call& call) {
    const auto recent = call.number("--recent");
    if (!recent) return recent.error();
    const auto daemon = call.daemon();
    if (!daemon) return daemon.error();
    return print_items(call, *daemon, request::Events{*recent}, [](const Json& event) {
        return printable(fmt::format("{} {}", event["time"].text(), event["message"].text()));
    });
}

// The help lists the default first.
constexpr auto wait_states = [] {
    auto names = enum_names<request::ChildStatus>;
    const auto position = static_cast<ptrdiff_t>(request::ChildStatus::running);
    std::rotate(names.begin(), names.begin() + position, names.begin() + position + 1);
    return names;
}();

constexpr Parameter status_parameters[] = {
    {"NAME", "", "Show only this child, and what is below it", Count::at_most_one, Offer::children}};
constexpr Parameter health_parameters[] = {
    {"NAME", "", "Look only at these, and what is below them", Count::any, Offer::children}};
constexpr Parameter one_child[] = {{"NAME", "", "A worker or a supervisor", Count::one, Offer::children}};
constexpr Parameter plan_parameters[] = {
    {"ACTION", "", "What is to happen", Count::one, Offer::choices, enum_names<request::PlanAction>},
    {"NAME", "", "The child that crashes, or is stopped or restarted", Count::at_most_one, Offer::children},
    {"--file", "FILE", "Plan for this tree file, as if it had just come up; no supd is needed",
     Count::at_most_one, Offer::files}};
constexpr Parameter wait_parameters[] = {
    one_child[0],
    {"--state", "STATE", "The state to wait for", Count::at_most_one, Offer::choices, wait_states}};
constexpr Parameter logs_parameters[] = {
    {"NAME", "", "A worker, or a supervisor for all below it", Count::at_most_one, Offer::children},
    {.name = "--follow", .help = "Go on printing lines as they come", .letter = "-f"},
    {.name = "--lines", .value = "N", .help = "How many past lines to print (100)", .letter = "-n"}};
constexpr Parameter events_parameters[] = {
    {.name = "--recent", .value = "N", .help = "Begin with this many past events (0)", .letter = "-n"}};

constexpr Command looking[] = {
    {"status", "Show the tree, in start order", run_status, Reach::reads, status_parameters, R"(Examples:
  supctl status
  supctl status web --json | jq .pid)"},
    {"why", "Tell what happened to a child, from the root cause on", run_why, Reach::reads, one_child,
     R"(Example:
  supctl why web)"},
    {"plan", "Tell what a crash or a command would do", run_plan, Reach::reads, plan_parameters,
     R"(Nothing is touched.

Examples:
  supctl plan crash db
  supctl plan shutdown --file supd.toml)"},
    {"logs", "Print the workers' recent output", run_logs, Reach::reads, logs_parameters, R"(Examples:
  supctl logs web -n 20
  supctl logs -f)"},
    {"events", "Print what happens, as it happens", run_events, Reach::reads, events_parameters, R"(Examples:
  supctl events -n 20
  supctl events --json | jq 'select(.event == "giving_up")')"},
    {"health", "Exit 0 only if all that should run is running", run_health, Reach::reads, health_parameters,
     R"(What is done, optional or stopped on purpose does not count.

Examples:
  supctl health --timeout 2s
  supctl health db web)"},
    {"wait", "Wait until a child is running, or in another state", run_wait, Reach::reads, wait_parameters,
     R"(Examples:
  supctl wait db --timeout 30s
  supctl wait migrate --state done)"},
    {"monitor", "Wait for a child's end, and print its DOWN message", run_monitor, Reach::reads, one_child,
     R"(Examples:
  supctl monitor db
  supctl --host ops@db1 monitor postgres)"},
};

}  // namespace

CommandGroup looking_commands() { return {"Look", looking}; }

}  // namespace supctl
