#include "supctl/views/status.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "supd/base/text.hpp"

namespace supctl {
namespace {

using namespace std::string_view_literals;

std::string budget_note(const Node& node) {
    if (node.recent_restarts == 0 || !node.intensity) return "";
    return fmt::format("{} of {} in {}", node.recent_restarts, count_of(*node.intensity, "restart"),
                       format_duration(node.period));
}

std::string distance_to(Duration since_epoch) {
    const Duration now = std::chrono::system_clock::now().time_since_epoch();
    return format_duration(std::chrono::round<std::chrono::seconds>(std::chrono::abs(since_epoch - now)));
}

// The lines before the names of nodes that come in start order.
class Branches {
public:
    static constexpr size_t width_per_level = 3;

    explicit Branches(bool unicode) : unicode_(unicode) {}

    void append(std::string& out, size_t depth, bool is_last) {
        if (depth == 0) return;
        is_open_.resize(depth - 1);
        for (const char is_open : is_open_) out += is_open == 0 ? "   "sv : (unicode_ ? "│  "sv : "|  "sv);
        out += is_last ? (unicode_ ? "└─ "sv : "`- "sv) : (unicode_ ? "├─ "sv : "|- "sv);
        is_open_.push_back(is_last ? 0 : 1);
    }

private:
    bool unicode_;
    std::vector<char> is_open_;  // by depth: whether the branch has more nodes to come
};

// Takes the nodes in any order, and keeps only their text until the widths of the first columns are known.
class StatusTable {
public:
    StatusTable(Style style, bool with_usage, size_t expected_rows) : style_(style), with_usage_(with_usage) {
        rows_.reserve(expected_rows + 1);
        text_.reserve((expected_rows + 1) * usual_row_bytes);
        add_row(0, {.tone = Tone::plain}, "NAME", "STATE",
                {"PID", "UPTIME", "RESTARTS", "MEMORY", "CPU TIME"}, "");
    }

    void add(const Node& node) {
        // Neighbours have mostly started together, and formatting a duration is slow.
        if (std::exchange(latest_uptime_, node.uptime) != node.uptime) uptime_text_ = uptime_of(node);
        const fmt::format_int pid{node.pid};
        const fmt::format_int restarts{node.restarts};
        add_row(node.index + size_t{1},
                {.depth = node.depth, .is_last = node.is_last, .tone = tone_of_state(node.state)},
                printable(node.name), printable(node.state),
                {node.pid == 0 ? "-"sv : std::string_view{pid.data(), pid.size()},
                 uptime_text_,
                 {restarts.data(), restarts.size()},
                 node.memory_bytes ? std::string_view{memory_in_words(*node.memory_bytes)} : "-"sv,
                 node.cpu_time ? std::string_view{format_duration(*node.cpu_time)} : "-"sv},
                notes_on(node, true));
    }

    std::string draw() const {
        std::string out;
        out.reserve(text_.size() + rows_.size() * (name_width_ + state_width_ + usual_row_bytes));
        Branches branches{style_.unicode};
        for (const Row& row : rows_) {
            const std::string_view text = std::string_view{text_}.substr(row.begin, row.bytes);
            const std::string_view state = text.substr(row.name_bytes, row.state_bytes);
            branches.append(out, row.depth, row.is_last);
            out += text.substr(0, row.name_bytes);
            out.append(name_width_ - row.name_width + gap, ' ');
            style_.append(out, row.tone, state);
            out.append(state_width_ - width_of(state), ' ');
            out += text.substr(row.name_bytes + row.state_bytes);
        }
        return out;
    }

private:
    static constexpr size_t gap = 2;
    static constexpr size_t usual_row_bytes = 64;
    // The widths of the figures are fixed, so that the end of each row is made once.
    static constexpr std::array<size_t, 5> figure_widths{7, 6, 8, 7, 8};

    // Its part of `text_` is the name, the state and the rest of the line.
    struct Row {
        size_t begin = 0;
        uint32_t bytes = 0;
        uint32_t name_bytes = 0;
        uint32_t state_bytes = 0;
        uint32_t name_width = 0;  // with the branches before it
        uint16_t depth = 0;
        bool is_last = true;
        Tone tone = Tone::plain;
    };

    void add_row(size_t position, Row row, std::string_view name, std::string_view state,
                 const std::array<std::string_view, 5>& figures, std::string_view notes) {
        row.begin = text_.size();
        text_.append(name).append(state);
        for (size_t column = 0; column < (with_usage_ ? 5 : 3); ++column) {
            const size_t width = std::max(figure_widths[column], figures[column].size());
            text_.append(gap + width - figures[column].size(), ' ').append(figures[column]);
        }
        if (!notes.empty()) text_.append(gap, ' ').append(notes);
        text_ += '\n';
        row.bytes = static_cast<uint32_t>(text_.size() - row.begin);
        row.name_bytes = static_cast<uint32_t>(name.size());
        row.state_bytes = static_cast<uint32_t>(state.size());
        row.name_width = static_cast<uint32_t>(row.depth * Branches::width_per_level + width_of(name));
        name_width_ = std::max<size_t>(name_width_, row.name_width);
        state_width_ = std::max(state_width_, state.size());
        if (position >= rows_.size()) rows_.resize(position + 1);
        rows_[position] = row;
    }

    Style style_;
    bool with_usage_;
    std::vector<Row> rows_;
    std::string text_;
    std::optional<Duration> latest_uptime_;
    std::string uptime_text_ = "-";
    size_t name_width_ = 0;
    size_t state_width_ = "running"sv.size();
};

}  // namespace

std::vector<std::string> branch_labels(const Tree& tree, bool unicode) {
    std::vector<std::string> labels;
    labels.reserve(tree.size());
    Branches branches{unicode};
    for (const Node& node : tree) {
        std::string& label = labels.emplace_back();
        branches.append(label, node.depth, node.is_last);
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
    StatusTable table{style, with_usage, tree.size()};
    for (const Node& node : tree) table.add(node);
    return table.draw();
}

Result<std::string> draw_status(std::string_view status, Style style) {
    constexpr size_t shortest_worker_bytes = 16;
    StatusTable table{style, false, status.size() / shortest_worker_bytes};
    if (const Result<> read = read_nodes(status, [&](const Node& node) { table.add(node); }); !read)
        return read.error();
    return table.draw();
}

}  // namespace supctl
