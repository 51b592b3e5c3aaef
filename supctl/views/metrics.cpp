#include "supctl/views/metrics.hpp"

#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"
#include "supd/request/request.hpp"

namespace supctl {
namespace {

using SampleValue = std::optional<double>;

struct NodeMetric {
    std::string_view name;
    std::string_view type;
    std::string_view help;
    SampleValue (*read)(const Node&);
};

SampleValue in_seconds(std::optional<Duration> time) {
    // A double cannot hold the nanoseconds since 1970, and a time would then end in digits such as 9999.
    using Seconds = std::chrono::duration<double>;
    return time ? SampleValue{Seconds{std::chrono::floor<std::chrono::microseconds>(*time)}.count()}
                : std::nullopt;
}

constexpr NodeMetric node_metrics[] = {
    {"supd_child_restarts_total", "counter", "Automatic restarts of the child.",
     [](const Node& node) -> SampleValue { return static_cast<double>(node.restarts); }},
    {"supd_child_uptime_seconds", "gauge", "How long the child has been running.",
     [](const Node& node) { return in_seconds(node.uptime); }},
    {"supd_child_crash_loop", "gauge", "Whether the child is in a crash loop.",
     [](const Node& node) -> SampleValue { return node.crash_loop ? 1 : 0; }},
    {"supd_child_stopped_by_hand", "gauge", "Whether the child was stopped by a command.",
     [](const Node& node) -> SampleValue { return node.stopped_by_hand ? 1 : 0; }},
    {"supd_child_memory_bytes", "gauge", "Resident memory of all the child's processes.",
     [](const Node& node) {
         return node.memory_bytes ? SampleValue{static_cast<double>(*node.memory_bytes)} : std::nullopt;
     }},
    // A supervisor's sum falls whenever one worker restarts, which Prometheus would take for a reset to 0.
    {"supd_child_cpu_seconds_total", "counter", "CPU time of the worker's current run.",
     [](const Node& node) { return node.is_supervisor ? std::nullopt : in_seconds(node.cpu_time); }},
    {"supd_child_next_run_timestamp_seconds", "gauge", "When the scheduled worker is next to run.",
     [](const Node& node) { return in_seconds(node.next_run); }},
    {"supd_child_last_run_timestamp_seconds", "gauge", "When the last run of the scheduled worker began.",
     [](const Node& node) { return in_seconds(node.last_run); }},
    {"supd_child_last_success_timestamp_seconds", "gauge",
     "When a run of the scheduled worker last succeeded.",
     [](const Node& node) { return in_seconds(node.last_success); }},
    {"supd_supervisor_recent_restarts", "gauge", "Restarts that count against the supervisor's limit now.",
     [](const Node& node) { return node.is_supervisor ? SampleValue{node.recent_restarts} : std::nullopt; }},
    {"supd_supervisor_restart_limit", "gauge", "The supervisor gives up past this many recent restarts.",
     [](const Node& node) { return node.intensity ? SampleValue{*node.intensity} : std::nullopt; }},
    {"supd_supervisor_unreachable", "gauge", "Whether the supervisor process failed to answer.",
     [](const Node& node) {
         return node.file.empty() ? std::nullopt : SampleValue{node.unreachable.empty() ? 0 : 1};
     }},
};

using Labels = std::vector<std::pair<std::string_view, std::string_view>>;

struct Sample {
    Labels labels;
    double value;
};

struct Metric {
    std::string_view name;
    std::string_view type;
    std::string_view help;
    std::vector<Sample> samples;
};

Labels labels_of(const Tree& tree, const Node& node) {
    Labels labels{{"name", node.name}, {"type", node.type()}};
    if (node.depth > 0) labels.emplace_back("supervisor", tree[node.parent].name);
    return labels;
}

Metric count_recoveries(const Tree& tree) {
    Metric metric{"supd_recoveries_total", "counter", "Crashes of its own that supd has recovered from."};
    for (const Node& node : tree) {
        if (!node.recoveries) continue;
        metric.samples.push_back(
            {node.depth == 0 ? Labels{} : labels_of(tree, node), static_cast<double>(*node.recoveries)});
    }
    return metric;
}

std::vector<Metric> measure(const Tree& tree) {
    std::vector<Metric> metrics{
        {"supd_up", "gauge", "Whether supd answered.", {{{}, tree.empty() ? 0.0 : 1.0}}},
        count_recoveries(tree),
        {"supd_child_state", "gauge", "1 for the state that the child is in, else 0."}};
    for (const Node& node : tree) {
        for (const std::string_view state : enum_names<request::ChildStatus>) {
            Labels labels = labels_of(tree, node);
            labels.emplace_back("state", state);
            metrics.back().samples.push_back({std::move(labels), node.state == state ? 1.0 : 0.0});
        }
    }
    for (const auto& [name, type, help, read] : node_metrics) {
        metrics.push_back({name, type, help});
        for (const Node& node : tree) {
            if (const SampleValue value = read(node))
                metrics.back().samples.push_back({labels_of(tree, node), *value});
        }
    }
    std::erase_if(metrics, [](const Metric& metric) { return metric.samples.empty(); });
    return metrics;
}

std::string label_value(std::string_view text) {
    std::string quoted = "\"";
    for (const char letter : printable(text)) {
        if (letter == '"' || letter == '\\') quoted += '\\';
        quoted += letter;
    }
    return quoted + '"';
}

}  // namespace

std::string metrics_text(const Tree& tree) {
    std::string out;
    for (const Metric& metric : measure(tree)) {
        out += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", metric.name, metric.help, metric.type);
        for (const auto& [labels, value] : metric.samples) {
            std::vector<std::string> pairs;
            for (const auto& [key, text] : labels)
                pairs.push_back(fmt::format("{}={}", key, label_value(text)));
            const std::string braced = pairs.empty() ? "" : fmt::format("{{{}}}", join(pairs, ","));
            out += fmt::format("{}{} {}\n", metric.name, braced, value);
        }
    }
    return out;
}

std::string metrics_json(const Tree& tree) {
    JsonWriter json;
    json.begin_object().key("samples").begin_array();
    for (const Metric& metric : measure(tree)) {
        for (const auto& [labels, value] : metric.samples) {
            json.begin_object().field("metric", metric.name).key("labels").begin_object();
            for (const auto& [key, text] : labels) json.field(key, text);
            json.end_object().field("value", value).end_object();
        }
    }
    return json.end_array().end_object().take() + '\n';
}

}  // namespace supctl
