#include "frame.hpp"

#include <algorithm>
#include <array>

#include "supctl/views/status.hpp"
#include "supd/base/text.hpp"
#include "supd/request/request.hpp"

namespace supctl {
namespace {

struct Column {
    std::string_view title;
    size_t needs_width;  // shown only if the screen has this many columns beside the names
};

constexpr std::array<Column, 8> table_columns{{{"NAME", 0},
                                               {"STATE", 0},
                                               {"PID", 60},
                                               {"CPU%", 19},
                                               {"MEM", 27},
                                               {"UPTIME", 68},
                                               {"RESTARTS", 37},
                                               {"BUDGET", 51}}};
constexpr size_t state_column = 1;
constexpr size_t state_room = 12;
constexpr size_t trouble_room = 13;  // for "crash loop..."
constexpr size_t fixed_rows = 3;     // the summary, the titles and the keys

using Cells = std::array<std::string, table_columns.size()>;

std::string budget_of(const Node& node) {
    if (node.strategy.empty()) return "";
    if (!node.intensity) return "no limit";
    return fmt::format("{}/{} in {}", node.recent_restarts, *node.intensity, format_duration(node.period));
}

Cells cells_of(const Node& node, std::string_view label, const std::optional<Usage>& usage) {
    return {std::string{label},
            printable(node.state),
            node.pid == 0 ? "-" : std::to_string(node.pid),
            usage ? fmt::format("{:.1f}", 100 * usage->cpu) : "-",
            usage ? memory_in_words(usage->memory) : "-",
            uptime_of(node),
            std::to_string(node.restarts),
            budget_of(node)};
}

std::string summary_of(const Tree& tree) {
    std::vector<std::string> counts;
    for (const std::string_view state : enum_names<request::ChildStatus>) {
        const auto count = std::ranges::count_if(
            tree, [&](const Node& node) { return !node.is_supervisor && node.state == state; });
        if (count > 0) counts.push_back(fmt::format("{} {}", count, state));
    }
    return "Workers: " + (counts.empty() ? "none" : join(counts, ", "));
}

bool is_in_trouble(const Node& node) {
    return node.crash_loop || node.state == "failed" || node.running_children < node.instances;
}

std::string cut_at_word(const std::string& text, size_t room) {
    constexpr std::string_view ellipsis = "...";
    if (width_of(text) <= room) return text;
    if (room < ellipsis.size()) return {};
    const std::string_view start = cut_to(text, room - ellipsis.size() + 1);
    const size_t gap = start.find_last_of(" ;");
    if (gap == std::string_view::npos) return {};
    return fmt::format("{}{}", start.substr(0, start.find_last_not_of(" ;", gap) + 1), ellipsis);
}

void add_table(Frame& frame, const TreeView& view, ScreenSize size) {
    const std::vector<std::string> labels = branch_labels(view.tree, view.unicode);
    const size_t name_room = std::max(size.width, state_room + 4) - state_room;
    std::vector<Cells> table(1);
    std::ranges::transform(table_columns, table[0].begin(),
                           [](Column column) { return std::string{column.title}; });
    const size_t end = std::min(view.tree.size(), view.first_shown + tree_rows(view, size));
    for (size_t i = view.first_shown; i < end; ++i) {
        table.push_back(cells_of(view.tree[i], cut_to(labels[i], name_room), view.usages[i]));
    }
    // CPU and MEM have minimum widths, so that the columns do not shift as the numbers change.
    std::array<size_t, table_columns.size()> widths{0, 0, 0, 5, 6};
    for (const Cells& cells : table) {
        for (size_t c = 0; c < cells.size(); ++c) widths[c] = std::max(widths[c], width_of(cells[c]));
    }
    const size_t kept_for_notes = std::ranges::any_of(view.tree, is_in_trouble) ? trouble_room : 0;
    const auto has_room_for = [&](Column column) {
        return column.needs_width == 0 || widths[0] + column.needs_width + kept_for_notes <= size.width;
    };

    for (size_t r = 0; r < table.size(); ++r) {
        const size_t index = view.first_shown + r - 1;
        Row& row = frame.emplace_back();
        row.emphasis = r == 0                   ? Emphasis::heading
                       : index == view.selected ? Emphasis::selected
                                                : Emphasis::none;
        size_t room = size.width;
        for (size_t c = 0; c < table_columns.size(); ++c) {
            if (!has_room_for(table_columns[c])) continue;
            room -= std::min(room, widths[c] + 2);
            const std::string& cell = table[r][c];
            const std::string padding(widths[c] - width_of(cell), ' ');
            row.spans.push_back({(c <= state_column ? cell + padding : padding + cell) + "  ",
                                 r > 0 && c == state_column ? tone_of_state(cell) : Tone::plain});
        }
        if (r == 0) continue;
        row.spans.push_back(
            {cut_at_word(notes_on(view.tree[index], !has_room_for(table_columns.back())), room)});
    }
}

Row plain_row(std::string text, Emphasis emphasis = Emphasis::none, Tone tone = Tone::plain) {
    return {{{std::move(text), tone}}, emphasis};
}

void set_bottom_row(Frame& frame, Row last, ScreenSize size) {
    frame.resize(std::max<size_t>(size.height, 1) - 1);
    frame.push_back(std::move(last));
}

}  // namespace

size_t tree_rows(const TreeView& view, ScreenSize size) {
    const size_t room = std::max(size.height, fixed_rows + 1) - fixed_rows;
    const size_t kept_for_events = room >= 9 ? room / 3 : 0;
    return std::min(view.tree.size(), room - kept_for_events);
}

Frame tree_frame(const TreeView& view, ScreenSize size) {
    Frame frame{plain_row(summary_of(view.tree))};
    add_table(frame, view, size);
    if (frame.size() + 3 < size.height) {
        frame.emplace_back();
        frame.push_back(plain_row("EVENTS", Emphasis::heading));
        const size_t count = std::min(view.events.size(), size.height - frame.size() - 1);
        for (size_t i = view.events.size() - count; i < view.events.size(); ++i) {
            frame.push_back(plain_row(view.events[i]));
        }
    }
    constexpr std::string_view keys = "q quit  r restart  s stop  u start  l logs  w why  arrows choose";
    set_bottom_row(frame,
                   view.notice.empty() ? plain_row(std::string{keys}, Emphasis::none, Tone::faint)
                                       : plain_row(printable(view.notice), Emphasis::heading),
                   size);
    return frame;
}

Frame pager_frame(const std::string& title, const std::vector<std::string>& lines, size_t scroll_back,
                  ScreenSize size) {
    Frame frame;
    for (size_t i = 0; i + scroll_back < lines.size(); ++i) {
        std::string line = lines[i];
        std::ranges::replace(line, '\t', ' ');
        std::string_view rest = line;
        do {
            const std::string_view part = cut_to(rest, std::max<size_t>(size.width, 1));
            frame.push_back(plain_row(std::string{part}));
            rest.remove_prefix(part.size());
        } while (!rest.empty());
    }
    const size_t room = std::min(frame.size(), std::max<size_t>(size.height, 2) - 2);
    frame.erase(frame.begin(), frame.end() - static_cast<ptrdiff_t>(room));
    frame.insert(frame.begin(), plain_row(printable(title), Emphasis::heading));
    set_bottom_row(frame, plain_row("q back  arrows scroll", Emphasis::none, Tone::faint), size);
    return frame;
}

}  // namespace supctl
