#include "completion.hpp"
#include "output.hpp"
#include "supctl/exporter/exporter.hpp"
#include "supctl/import/import.hpp"
#include "supctl/top/top.hpp"
#include "supctl/views/graph.hpp"
#include "supctl/views/metrics.hpp"

namespace supctl {
namespace {

constexpr Duration patience_of_exporter = 3s;

SUPD_ENUM(GraphFormat, graphviz, mermaid);

Result<Tree> fetch_tree(const Call& call) {
    const auto child = call.resolve(call.text("NAME"));
    if (!child) return child.error();
    return child->daemon.tree(child->name);
}

Result<Exit> run_top(const Call& call) {
    const auto daemon = call.daemon();
    if (!daemon) return daemon.error();
    return show_top(*daemon);
}

Result<Exit> run_graph(const Call& call) {
    const auto tree = fetch_tree(call);
    if (!tree) return tree.error();
    if (call.has("--json")) return print(graph_json(*tree));
    const GraphFormat format = call.choice("--format", GraphFormat::graphviz);
    return print(format == GraphFormat::mermaid ? draw_mermaid(*tree) : draw_graphviz(*tree));
}

// A server runs for ever, so its --timeout is for each request.
Result<Exit> run_exporter(const Call& call) {
    if (call.has("--json")) return bad_call("--listen serves Prometheus's text format; leave out --json");
    const auto daemon = call.daemon();
    if (!daemon) return daemon.error();
    const std::string address = call.text("--listen");
    const Duration patience = call.has("--timeout") ? call.deadline - from_now(0s) : patience_of_exporter;
    return serve_metrics({daemon->socket}, address, patience,
                         [&] { complain(fmt::format("serving /metrics and /healthz on {}", address)); });
}

Result<Exit> run_metrics(const Call& call) {
    if (call.has("--listen")) return run_exporter(call);
    const auto tree = fetch_tree(call);
    if (!tree) return tree.error();
    return print(call.has("--json") ? metrics_json(*tree) : metrics_text(*tree));
}

Result<Exit> run_import(const Call& call) {
    const auto imported = importer::import_file(call.text("FILE"));
    if (!imported) return imported.error();
    for (const std::string& warning : imported->warnings) complain(warning);
    return print(imported->tree_file);
}

Result<Exit> run_complete(const Call& call) { return print(complete(call.rest)); }

constexpr Parameter graph_parameters[] = {
    {"NAME", "", "Draw only this supervisor, and what is below it", Count::at_most_one, Offer::supervisors},
    {"--format", "FORMAT", "The language of the drawing", Count::at_most_one, Offer::choices,
     enum_names<GraphFormat>}};
constexpr Parameter import_parameters[] = {
    {"FILE", "", "A Procfile or a supervisord.conf", Count::one, Offer::files}};
constexpr Parameter metrics_parameters[] = {
    {"--listen", "ADDRESS", "Serve /metrics and /healthz over HTTP, on IP:PORT or :PORT"}};

constexpr Command tools[] = {
    {"top",
     "Watch and steer the tree, with its CPU and memory",
     run_top,
     Reach::screen,
     {},
     R"(The arrows choose a child. r restarts it, s stops it, u starts it, l shows its logs, and w tells
why it is as it is. q quits.

Example:
  supctl top)"},
    {"graph", "Print the tree, with links and monitors, for Graphviz or Mermaid", run_graph, Reach::reads,
     graph_parameters, R"(Examples:
  supctl graph | dot -Tsvg >tree.svg
  supctl graph --format mermaid)"},
    {"metrics", "Print or serve metrics for Prometheus", run_metrics, Reach::reads, metrics_parameters,
     R"(With --listen it can be a worker in the tree that it reports on.

Examples:
  supctl metrics
  supctl metrics --listen 127.0.0.1:9465)"},
    {"import", "Print a Procfile or a supervisord.conf as a tree file", run_import, Reach::local,
     import_parameters,
     R"(Whatever cannot be carried over becomes a comment, and a warning on stderr.

Example:
  supctl import /etc/supervisor/supervisord.conf >supd.toml)"},
    {"complete",
     "List what may come next on a command line, for a shell's Tab key",
     run_complete,
     Reach::local,
     {},
     R"(The last WORD is the one to complete, and may be empty.

Example:
  supctl complete -- restart w)",
     "WORD..."},
};

}  // namespace

CommandGroup tool_commands() { return {"Tools", tools}; }

}  // namespace supctl
