#include "supctl/views/status.hpp"

#include <algorithm>
#include <array>

#include "supd/base/text.hpp"

namespace supctl {
namespace {

std::string budget_note(const Node& node) {
    if (node.recent_restarts == 0 || !node.intensity) return "";
    return fmt::format("{} of {} in {}", node.recent_restarts, count_of(*node.intensity, "restart"),
                       format_duration(node.period));
}

std::string distance_to(Duration since_epoch) {
    const Duration now = std::chrono::system_clock::now().time_since_epoch();
    return format_duration(std::chrono::round<std::chrono::seconds>(std::chrono::abs(since_epoch - now)));
}

}  // namespace

std::vector<std::string> branch_labels(const Tree& tree, bool unicode) {
    std::vector<std::string> labels;
    labels.reserve(tree.size());
    std::vector<std::string> margins(2);  // by depth: the lines of the branches that are still open
    for (const Node& node : tree) {
        std::string& label = labels.emplace_back(margins[node.depth]);
        if (node.depth > 0) {
            label += node.is_last ? (unicode ? "└─ " : "`- ") : (unicode ? "├─ " : "|- ");
            margins.resize(node.depth + 2U);
            margins.back() = margins[node.depth];
            margins.back() += node.is_last ? "   " : (unicode ? "│  " : "|  ");
        }
        label += printable(node.name);
    }
    return labels;
}

std::string notes_on(const Node& node, bool with_budget) {
    std::string notes;
    const auto note = [&](std::string_view text) {
        if (!notes.empty() && !text.empty()) notes += "; ";
        notes += text;
    };
    // The worst comes first, since a narrow screen cuts off the end.
    if (node.crash_loop) note("crash loop");
    if (node.running_children < node.instances)
        note(fmt::format("{} of {} running", node.running_children, node.instances));
    note(node.strategy);
    if (with_budget) note(budget_note(node));
    if (!node.file.empty()) note("runs " + node.file);
    note(node.unreachable);
    if (node.stopped_by_hand) {
        // So is a worker that `start_at_boot` or `--only` has left out, which nobody has stopped.
        const bool has_never_run =
            !node.is_supervisor && node.state == "stopped" && !node.ended && node.reason.empty();
        note(has_never_run ? "waits for supctl start" : "stopped by hand");
    } else if (!node.reason.empty()) {
        const bool runs_again =
            node.state == "running" || node.state == "starting" || node.state == "stopping";
        note(runs_again ? "last run " + node.reason : node.reason);
    }
    if (node.next_try) note("next try in " + format_duration(*node.next_try));
    if (node.next_run) note("next run in " + distance_to(*node.next_run));
    if (node.last_run && node.pid == 0) note(fmt::format("last run {} ago", distance_to(*node.last_run)));
    if (node.last_success) note(fmt::format("last success {} ago", distance_to(*node.last_success)));
    if (node.outdated) note("has the old settings");
    if (!node.owner.empty()) {
        note("owned by " + node.owner);
    } else if (node.added_by_hand) {
        note(node.extra ? "extra instance" : "added by hand");
    }
    if (!node.status_text.empty()) note(fmt::format(R"(says "{}")", node.status_text));
    return printable(notes);
}

std::string uptime_of(const Node& node) {
    return node.uptime ? format_duration(std::chrono::floor<std::chrono::seconds>(*node.uptime)) : "-";
}

std::string memory_in_words(uint64_t bytes) {
    const double mebibytes = static_cast<double>(bytes) / (1 << 20);
    return mebibytes < 1000 ? fmt::format("{:.1f}M", mebibytes) : fmt::format("{:.1f}G", mebibytes / 1024);
}

std::string draw_status(const Tree& tree, Style style, bool with_usage) {
    const std::vector<std::string> labels = branch_labels(tree, style.unicode);
    // The widths of the figures are fixed, so that each row is made once.
    std::array<size_t, 7> widths{4, 7, 7, 6, 8, 7, 8};
    const size_t columns = with_usage ? widths.size() : widths.size() - 2;
    for (const std::string& label : labels) widths[0] = std::max(widths[0], width_of(label));
    for (const Node& node : tree) widths[1] = std::max(widths[1], node.state.size());

    std::string out;
    out.reserve((tree.size() + 1) * (widths[0] + 64));
    const auto row = [&](const std::array<std::string_view, 7>& cells, Tone tone, std::string_view notes) {
        for (size_t column = 0; column < columns; ++column) {
            const size_t padding = widths[column] - std::min(widths[column], width_of(cells[column]));
            const bool is_figure = column >= 2;
            out.append((column > 0 ? 2 : 0) + (is_figure ? padding : 0), ' ');
            style.append(out, column == 1 ? tone : Tone::plain, cells[column]);
            out.append(is_figure ? 0 : padding, ' ');
        }
        if (!notes.empty()) out.append("  ").append(notes);
        out += '\n';
    };
    row({"NAME", "STATE", "PID", "UPTIME", "RESTARTS", "MEMORY", "CPU TIME"}, Tone::plain, "");
    for (size_t i = 0; i < tree.size(); ++i) {
        const Node& node = tree[i];
        row({labels[i], printable(node.state), node.pid == 0 ? "-" : std::to_string(node.pid),
             uptime_of(node), std::to_string(node.restarts),
             node.memory_bytes ? memory_in_words(*node.memory_bytes) : "-",
             node.cpu_time ? format_duration(*node.cpu_time) : "-"},
            tone_of_state(node.state), notes_on(node, true));
    }
    return out;
}

}  // namespace supctl
