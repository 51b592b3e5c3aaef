#include <algorithm>

#include "output.hpp"
#include "supctl/client/events.hpp"
#include "supctl/client/health.hpp"
#include "supctl/client/usage.hpp"
#include "supctl/top/top.hpp"
#include "supctl/views/log_line.hpp"
#include "supctl/views/status.hpp"
#include "supd/base/line_printer.hpp"
#include "supd/base/text.hpp"
#include "supd/report/plan.hpp"

namespace supctl {
namespace {

Result<ExitStatus> print_status_with_usage(const Invocation& invocation, const ResolvedName& child) {
    const auto status = child.daemon.status({child.name});
    if (!status) return status.error();
    auto tree = parse_tree(*status);
    if (!tree) return tree.error();
    if (const Result<> measured = add_usage(child.daemon, *tree); !measured) return measured.error();
    if (invocation.has("--json")) return print_result(invocation, with_usage(*status, *tree));
    return print(draw_status(*tree, Style::of_stdout(), true));
}

Result<ExitStatus> run_status(const Invocation& invocation) {
    const auto child = invocation.resolve(invocation.text("NAME"));
    if (!child) return child.error();
    if (invocation.has("--usage")) return print_status_with_usage(invocation, *child);
    if (invocation.has("--json")) return print_result(invocation, child->daemon.status({child->name}));
    const auto status = child->daemon.status({.name = child->name, .brief = true});
    if (!status) return status.error();
    const auto table = draw_status(*status, Style::of_stdout());
    if (!table) return table.error();
    return print(*table);
}

Result<ExitStatus> run_top(const Invocation& invocation) {
    const auto daemon = invocation.daemon();
    if (!daemon) return daemon.error();
    return show_top(*daemon);
}

Result<ExitStatus> run_health(const Invocation& invocation) {
    const auto daemon = invocation.daemon();
    if (!daemon) return daemon.error();
    const auto problems = find_problems(*daemon, invocation.texts("NAME"));
    if (!problems) return problems.error();
    auto printed = print(invocation.has("--json") ? health_json(*problems) + "\n" : health_text(*problems));
    if (!printed || problems->empty()) return printed;
    return ExitStatus::failed;
}

// The text from a supervisor process uses that process's own names, so a first line says which process it is.
template <typename Body>
Result<ExitStatus> print_explanation(const Invocation& invocation, Body body) {
    const auto child = invocation.resolve(invocation.text("NAME"));
    if (!child) return child.error();
    body.name = child->name;
    const auto result = send_request(invocation, child->daemon, body);
    const std::string process = printable(child->daemon.process_name());
    if (!result || invocation.has("--json") || process.empty())
        return print_result(invocation, result, result_text);
    return print(fmt::format("In {0}, where \"root\" and \"supd\" mean {0} itself:\n{1}", process,
                             result_text(Json{*result})));
}

Result<ExitStatus> run_why(const Invocation& invocation) {
    return print_explanation(invocation, request::Why{});
}

Result<ExitStatus> run_plan(const Invocation& invocation) {
    const std::string action = invocation.text("ACTION");
    if (invocation.has("NAME") == (action == "shutdown")) {
        return usage_error("plan {} {}", action, invocation.has("NAME") ? "takes no NAME" : "needs a NAME");
    }
    const request::PlanAction planned = invocation.choice("ACTION", request::Plan{}.action);
    if (invocation.has("--file")) {
        return print_result(invocation,
                            report::plan_of_file(invocation.text("--file"), planned, invocation.text("NAME")),
                            result_text);
    }
    return print_explanation(invocation, request::Plan{.action = planned});
}

// Waits for the supervisor processes above a child, because the child cannot be queried until they listen.
Result<> await_processes_above(const Invocation& invocation, const std::string& address) {
    const size_t slash = address.rfind('/');
    if (slash == std::string::npos || slash == 0) return {};
    const std::string above = address.substr(0, slash);
    if (auto reachable = await_processes_above(invocation, above); !reachable) return reachable;
    if (const auto child = invocation.resolve(address); child && child->daemon.ask({request::Ping{}}))
        return {};
    const auto process = invocation.resolve(above);
    if (!process) return process.error();
    const auto running = send_request(invocation, process->daemon, request::Wait{process->name});
    if (!running) return running.error();
    return {};
}

Result<ExitStatus> run_wait(const Invocation& invocation) {
    request::Wait wait;
    wait.state = invocation.choice("--state", wait.state);
    invocation.await_daemon();
    if (const auto reachable = await_processes_above(invocation, invocation.text("NAME")); !reachable)
        return reachable.error();
    return run_for_child(invocation, wait);
}

Result<ExitStatus> run_monitor(const Invocation& invocation) {
    return run_for_child(invocation, request::Monitor{}, [](const Json& down) { return down.dump() + "\n"; });
}

using AppendItem = std::function<void(std::string& out, LinePrinter& printer, const Json& item)>;
using AskForItems = std::function<Result<std::string>(const StreamHandlers&)>;

// Prints a stream's items, with one write for all that arrive together.
Result<ExitStatus> print_items(const Invocation& invocation, const AskForItems& ask,
                               const AppendItem& append_item) {
    const bool as_json = invocation.has("--json");
    LinePrinter printer{STDOUT_FILENO, Style::of_stdout().colour ? Colour::kept : Colour::dropped};
    std::string pending;
    StreamHandlers handlers;
    handlers.item = [&](const std::string& item) {
        if (!as_json) return append_item(pending, printer, Json{item});
        pending += item + "\n";
    };
    handlers.missed = [&](uint64_t count) {
        printer.end_line(pending);
        pending += as_json ? protocol::missed_line(count)
                           : fmt::format("[{} left out here, because this was read too slowly]\n", count);
    };
    handlers.end_of_batch = [&]() -> Result<> {
        if (const auto printed = print(std::exchange(pending, {})); !printed) return printed.error();
        return {};
    };
    const auto ended = ask(handlers);
    printer.end_line(pending);
    auto printed = print(pending);
    if (ended) return printed;
    return exit_status_of(ended.error()) == ExitStatus::timed_out ? timeout_error(invocation) : ended.error();
}

// One request for each daemon that has a named child.
Result<LogRequests> log_requests(const Invocation& invocation) {
    request::Logs logs{.follow = invocation.has("--follow"),
                       .unfinished = !invocation.has("--json"),
                       .since = invocation.text("--since"),
                       .events = invocation.has("--events")};
    const Result<Duration> since = invocation.has("--since") ? parse_duration(logs.since) : forever;
    if (!since) return usage_error("--since: {}", since.error().message);
    const auto lines = invocation.number("--lines", logs.since.empty() ? logs.lines : UINT32_MAX);
    if (!lines) return lines.error();
    logs.lines = *lines;
    const auto top = invocation.daemon();
    if (!top) return top.error();
    if (!invocation.has("NAME")) return LogRequests{{*top, logs}};
    LogRequests requests;
    for (const std::string& address : invocation.texts("NAME")) {
        const auto child = top->resolve(address);
        if (!child) return child.error();
        const auto same = std::ranges::find_if(
            requests, [&](const auto& each) { return each.first.socket == child->daemon.socket; });
        if (same == requests.end()) {
            requests.emplace_back(child->daemon, logs).second.name = child->name;
        } else {
            same->second.names.push_back(child->name);
        }
    }
    return requests;
}

// A person gets the layout of a supd whose own format is pretty. A script gets the same from any supd.
std::optional<PrettyHeads> pretty_heads(const Invocation& invocation) {
    if (invocation.has("--json") || ::isatty(STDOUT_FILENO) != 1) return std::nullopt;
    const auto daemon = invocation.daemon();
    const Result<std::string> ping = daemon ? daemon->ask({request::Ping{}}) : daemon.error();
    if (!ping || Json{*ping}["log_format"].text() != "pretty") return std::nullopt;
    const Result<Tree> tree = daemon->with_timeout(2s).tree();
    std::vector<std::string> names;
    for (const Node& node : tree ? *tree : Tree{}) {
        if (!node.is_supervisor) names.push_back(node.name);
    }
    PrettyHeads heads;
    heads.set_names(names);
    return heads;
}

Result<ExitStatus> run_logs(const Invocation& invocation) {
    const Result<LogRequests> requests = log_requests(invocation);
    if (!requests) return requests.error();
    std::optional<PrettyHeads> heads = pretty_heads(invocation);
    const bool has_colour = Style::of_stdout().colour;
    return print_items(invocation, std::bind_front(ask_for_logs, *requests),
                       [&](std::string& out, LinePrinter& printer, const Json& item) {
                           const LogLine line = LogLine::of(item);
                           heads ? line.print_pretty(out, printer, *heads, has_colour)
                                 : line.print(out, printer);
                       });
}

Result<ExitStatus> run_events(const Invocation& invocation) {
    const auto recent = invocation.number("--recent");
    if (!recent) return recent.error();
    const auto daemon = invocation.daemon();
    if (!daemon) return daemon.error();
    const auto ask = [&](const StreamHandlers& handlers) {
        return ask_for_events(*daemon, invocation.texts("NAME"), *recent, handlers);
    };
    return print_items(invocation, ask, [](std::string& out, LinePrinter&, const Json& event) {
        // The message of a supervisor process has that process's own names.
        const std::string name = event["name"].text();
        const size_t slash = name.rfind('/');
        const std::string place = slash == std::string::npos ? "" : "in " + name.substr(0, slash) + ": ";
        out += printable(fmt::format("{} {}{}", event["time"].text(), place, event["message"].text())) + "\n";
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
    {"NAME", "", "Show only this child, and what is below it", Arity::at_most_one, Completion::children},
    {"--usage", "", "Add the memory and the CPU time that each child uses"}};
constexpr Parameter health_parameters[] = {
    {"NAME", "", "Look only at these, and what is below them", Arity::any, Completion::children}};
constexpr Parameter one_child[] = {
    {"NAME", "", "A worker or a supervisor", Arity::one, Completion::children}};
constexpr Parameter plan_parameters[] = {
    {"ACTION", "", "What is to happen", Arity::one, Completion::choices, enum_names<request::PlanAction>},
    {"NAME", "", "The child that crashes, or is stopped or restarted", Arity::at_most_one,
     Completion::children},
    {"--file", "FILE", "Plan for this tree file, as if it had just come up; no supd is needed",
     Arity::at_most_one, Completion::files}};
constexpr Parameter wait_parameters[] = {
    one_child[0],
    {"--state", "STATE", "The state to wait for", Arity::at_most_one, Completion::choices, wait_states}};
constexpr Parameter logs_parameters[] = {
    {"NAME", "", "A worker, or a supervisor for all below it", Arity::any, Completion::children},
    {.name = "--follow", .help = "Go on printing lines as they come", .short_name = "-f"},
    {.name = "--lines",
     .value_name = "N",
     .help = "How many past lines to print (100, or all with --since)",
     .short_name = "-n"},
    {.name = "--since",
     .value_name = "DURATION",
     .help = "Print only the lines of this last stretch of time (90s, 8h)"},
    {.name = "--events", .help = "Also print supd's own lines about these children"}};
constexpr Parameter events_parameters[] = {logs_parameters[0],
                                           {.name = "--recent",
                                            .value_name = "N",
                                            .help = "Begin with this many past events (0)",
                                            .short_name = "-n"}};

constexpr Command query_table[] = {
    {.name = "status",
     .summary = "Show the tree, in start order",
     .run = run_status,
     .common_options = CommonOptions::query,
     .parameters = status_parameters,
     .details = R"(Examples:
  supctl status
  supctl status web --json | jq .pid)",
     .may_look_up_names = false},
    {"top",
     "Show the tree live, with its CPU, memory and output",
     run_top,
     CommonOptions::connection,
     {},
     R"(The arrows select a child, whose output is then shown. r restarts it, s stops it and u starts it.
/ searches, ? lists all the keys, and q quits.

Example:
  supctl top)"},
    {"why", "Tell what happened to a child, from the root cause on", run_why, CommonOptions::query, one_child,
     R"(It also shows the worker's last crash, however long ago, with the last 50 lines of that run's output.

Example:
  supctl why web)"},
    {"plan", "Tell what a crash or a command would do", run_plan, CommonOptions::query, plan_parameters,
     R"(Nothing is changed.

Examples:
  supctl plan crash db
  supctl plan shutdown --file supd.toml)"},
    {"logs", "Print the workers' recent output", run_logs, CommonOptions::query, logs_parameters,
     R"(It also shows a prompt or a progress bar that has no newline yet. Colours are shown on a terminal, and
other escape sequences are left out. With --json, it prints only whole lines, with all their bytes.

Examples:
  supctl logs web -n 20
  supctl logs db web --since 10m --events
  supctl logs -f)"},
    {"events", "Print what happens, as it happens", run_events, CommonOptions::query, events_parameters,
     R"(Examples:
  supctl events -n 20
  supctl events db jobs
  supctl events --json | jq 'select(.event == "giving_up")')"},
    {"health", "Exit 0 only if every child is running", run_health, CommonOptions::query, health_parameters,
     R"(Children that are done, optional or stopped on purpose are ignored. So is a failed temporary instance
of a pool, unless NAME is that instance or its pool.

Examples:
  supctl health --timeout 2s
  supctl health db web)"},
    {"wait", "Wait until a child is running, or in another state", run_wait, CommonOptions::query,
     wait_parameters,
     R"(A wait for the state done fails as soon as the child has failed.

Examples:
  supctl wait db --timeout 30s
  supctl wait migrate --state done)"},
    {"monitor", "Wait until a child exits, and print its DOWN message", run_monitor, CommonOptions::query,
     one_child,
     R"(Examples:
  supctl monitor db
  supctl --host ops@db1 monitor postgres)"},
};

}  // namespace

CommandGroup query_commands() { return {"Inspect", query_table}; }

}  // namespace supctl
