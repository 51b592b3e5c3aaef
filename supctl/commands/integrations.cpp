#include <filesystem>

#include "completion.hpp"
#include "output.hpp"
#include "supctl/exporter/exporter.hpp"
#include "supctl/listener/listener.hpp"
#include "supctl/views/graph.hpp"
#include "supctl/views/metrics.hpp"
#include "supd/base/signals.hpp"
#include "supd/import/event_types.hpp"
#include "supd/import/import.hpp"

namespace supctl {
namespace {

constexpr Duration default_scrape_timeout = 3s;

SUPD_ENUM(GraphFormat, graphviz, mermaid);

Result<Tree> fetch_tree(const Invocation& invocation) {
    const auto child = invocation.resolve(invocation.text("NAME"));
    if (!child) return child.error();
    return child->daemon.tree(child->name);
}

Result<ExitStatus> run_graph(const Invocation& invocation) {
    const auto tree = fetch_tree(invocation);
    if (!tree) return tree.error();
    if (invocation.has("--json")) return print(graph_json(*tree));
    const GraphFormat format = invocation.choice("--format", GraphFormat::graphviz);
    return print(format == GraphFormat::mermaid ? draw_mermaid(*tree) : draw_graphviz(*tree));
}

// A server runs for ever, so its --timeout is for each request.
Result<ExitStatus> run_exporter(const Invocation& invocation) {
    if (invocation.has("--json"))
        return usage_error("--listen serves Prometheus's text format; leave out --json");
    const auto daemon = invocation.daemon();
    if (!daemon) return daemon.error();
    const std::string address = invocation.text("--listen");
    const Duration timeout =
        invocation.has("--timeout") ? invocation.deadline - from_now(0s) : default_scrape_timeout;
    return serve_metrics({daemon->socket}, address, timeout, [&] {
        print_diagnostic(fmt::format("serving /metrics and /healthz on {}", address));
    });
}

Result<ExitStatus> run_metrics(const Invocation& invocation) {
    if (invocation.has("--listen")) return run_exporter(invocation);
    const auto daemon = invocation.daemon();
    if (!daemon) return daemon.error();
    const auto tree = daemon->tree_for_metrics();
    if (!tree) return tree.error();
    return print(invocation.has("--json") ? metrics_json(*tree) : metrics_text(*tree));
}

// Of the tree file that stdout is redirected to, or else the current one.
std::string directory_of_output() {
    namespace fs = std::filesystem;
    std::error_code error;
    const fs::path file = fs::canonical("/dev/stdout", error);
    return file.extension() == ".toml" ? file.parent_path() : fs::current_path(error);
}

Result<ExitStatus> run_import(const Invocation& invocation) {
    const auto imported = importer::import_file(invocation.text("FILE"), {directory_of_output()});
    if (!imported) return imported.error();
    for (const std::string& warning : imported->warnings) print_diagnostic(warning);
    return print(imported->tree_file);
}

Result<ExitStatus> stop_event_listener(const Invocation& invocation) {
    const Result<int> signal = parse_signal(invocation.text("--stop"));
    if (!signal) return usage_error("--stop: {}", signal.error().message);
    const Result<> stopped = listener::stop(*signal, invocation.has("--whole-group"));
    if (!stopped) return stopped.error();
    return ExitStatus::done;
}

Result<ExitStatus> run_event_listener(const Invocation& invocation) {
    if (invocation.has("--stop")) return stop_event_listener(invocation);
    if (invocation.trailing.empty()) return usage_error("listener needs a command, after --");
    listener::Options options{.user = invocation.text("--user"),
                              .takes_any_result = invocation.has("--any-result"),
                              .command = invocation.trailing};
    const auto events = importer::parse_event_types(invocation.text("--events"));
    if (!events) return usage_error("--events: {}", events.error().message);
    options.events = *events;
    const Result<uint32_t> buffer_size = invocation.number("--buffer-size", options.buffer_size);
    if (!buffer_size) return buffer_size.error();
    if (*buffer_size == 0) return usage_error("--buffer-size must be 1 or more");
    options.buffer_size = *buffer_size;
    if (invocation.has("--server")) options.server = invocation.text("--server");
    return listener::run(options);
}

Result<ExitStatus> run_complete(const Invocation& invocation) { return print(complete(invocation.trailing)); }

constexpr Parameter graph_parameters[] = {{"NAME", "", "Draw only this supervisor, and what is below it",
                                           Arity::at_most_one, Completion::supervisors},
                                          {"--format", "FORMAT", "The language of the drawing",
                                           Arity::at_most_one, Completion::choices, enum_names<GraphFormat>}};
constexpr Parameter import_parameters[] = {
    {"FILE", "", "A Procfile or a supervisord.conf", Arity::one, Completion::files}};
constexpr Parameter event_listener_parameters[] = {
    {"--events", "TYPES", "The types of event that it gets, with commas between"},
    {"--buffer-size", "COUNT", "How many events may wait for it; 10 by default"},
    {"--server", "NAME", "The server that each event names; supervisor by default"},
    {"--user", "USER", "Run COMMAND as this user"},
    {"--any-result", "", "Take any result but FAIL for OK"},
    {"--stop", "SIGNAL", "As its stop_command: let it answer the events that wait, and then signal it"},
    {"--whole-group", "", "With --stop, signal its process group"}};
constexpr Parameter metrics_parameters[] = {
    {"--listen", "ADDRESS", "Serve /metrics and /healthz over HTTP, on IP:PORT or :PORT"}};

constexpr Command integration_table[] = {
    {"graph", "Print the tree, with links and monitors, for Graphviz or Mermaid", run_graph,
     CommonOptions::query, graph_parameters, R"(Examples:
  supctl graph | dot -Tsvg >tree.svg
  supctl graph --format mermaid)"},
    {"metrics", "Print or serve metrics for Prometheus", run_metrics, CommonOptions::query,
     metrics_parameters,
     R"(With --listen it can be a worker in the tree that it reports on.

Examples:
  supctl metrics
  supctl metrics --listen 127.0.0.1:9465)"},
    {"import", "Print a Procfile or a supervisord.conf as a tree file", run_import, CommonOptions::none,
     import_parameters,
     R"(Whatever would behave differently gets a comment, and a warning on stderr.

Example:
  supctl import /etc/supervisor/supervisord.conf >supd.toml)"},
    {.name = "listener",
     .summary = "Run one of supervisord's event listeners, as a worker's command",
     .run = run_event_listener,
     .common_options = CommonOptions::none,
     .parameters = event_listener_parameters,
     .details =
         R"(An [eventlistener] section is translated to this command. The worker needs scratch_state = true.

Example:
  supctl listener --events PROCESS_STATE_FATAL,TICK_60 -- ./listener.py)",
     .trailing_name = "COMMAND...",
     .runs_trailing = true},
    {"complete",
     "List what may come next on a command line, for a shell's Tab key",
     run_complete,
     CommonOptions::none,
     {},
     R"(The last WORD is the one to complete, and may be empty.

Example:
  supctl complete -- restart w)",
     "WORD..."},
};

}  // namespace

CommandGroup integration_commands() { return {"Work with other tools", integration_table}; }

}  // namespace supctl
