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
                                               {"BUDGET", 80}}};
constexpr size_t state_column = 1;
constexpr size_t state_room = 12;
constexpr size_t trouble_room = 13;  // for "crash loop..."
constexpr size_t fixed_rows = 3;     // the summary, the titles and the keys
constexpr size_t width_for_two_panes = 150;
constexpr size_t widest_tree_pane = 110;
constexpr size_t height_for_output = 12;
constexpr size_t height_for_events = 20;
constexpr size_t most_events_above_output = 8;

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

bool is_output_beside(ScreenSize size) { return size.width >= width_for_two_panes && has_output_pane(size); }

// How many nodes fit.
size_t tree_rows(const TreeView& view, ScreenSize size) {
    const size_t room = std::max(size.height, fixed_rows + 1) - fixed_rows;
    if (!has_output_pane(size)) return std::min(view.tree.size(), room);
    // Below the tree there are the events, or the events and the output.
    return std::min(view.tree.size(), is_output_beside(size) ? room - room / 3 : room - room * 9 / 20);
}

void add_table(Frame& frame, const TreeView& view, size_t rows, ScreenSize size) {
    const std::vector<std::string> labels = branch_labels(view.tree, view.unicode);
    const size_t name_room = std::max(size.width, state_room + 4) - state_room;
    std::vector<Cells> table(1);
    std::ranges::transform(table_columns, table[0].begin(),
                           [](Column column) { return std::string{column.title}; });
    const size_t end = std::min(view.tree.size(), view.first_shown + rows);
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
        const Emphasis emphasis = r == 0                   ? Emphasis::heading
                                  : index == view.selected ? Emphasis::selected
                                                           : Emphasis::none;
        size_t room = size.width;
        for (size_t c = 0; c < table_columns.size(); ++c) {
            if (!has_room_for(table_columns[c])) continue;
            room -= std::min(room, widths[c] + 2);
            const std::string& cell = table[r][c];
            const std::string padding(widths[c] - width_of(cell), ' ');
            row.push_back({(c <= state_column ? cell + padding : padding + cell) + "  ",
                           r > 0 && c == state_column ? tone_of_state(cell) : Tone::plain, emphasis});
        }
        if (r == 0) continue;
        row.push_back({cut_at_word(notes_on(view.tree[index], !has_room_for(table_columns.back())), room),
                       Tone::plain, emphasis});
        row = fitted(std::move(row), size.width, emphasis);
    }
}

Row pane_heading(const TreeView& view, const std::string& title, const std::string& note, size_t width) {
    Row row{{title + " ", Tone::plain, Emphasis::heading}};
    const std::string shown = cut_at_word(note, width - std::min(width, width_of(title) + 4));
    if (!shown.empty()) row.push_back({"(" + shown + ") "});
    std::string rule;
    for (size_t column = 0; column < width; ++column) rule += view.unicode ? "─" : "-";
    row.push_back({rule, Tone::faint});
    return row;
}

void add_events(Frame& frame, const TreeView& view, ScreenSize pane) {
    frame.push_back(pane_heading(view, "EVENTS", "", pane.width));
    const size_t count = std::min(view.events.size(), pane.height);
    for (size_t i = view.events.size() - count; i < view.events.size(); ++i)
        frame.push_back({{cut_at_word(view.events[i], pane.width)}});
    frame.resize(frame.size() + pane.height - count);
}

// The heading has the child's notes, for which its row may be too short.
void add_output(Frame& frame, const TreeView& view, ScreenSize pane) {
    const Node& node = view.tree[view.selected];
    frame.push_back(
        pane_heading(view, "OUTPUT of " + printable(node.name), notes_on(node, true), pane.width));
    std::ranges::move(last_rows(view.output, view.output.size(), pane), std::back_inserter(frame));
}

// A scheduled worker stays, or its row would come and go with each run.
std::vector<bool> finished_nodes(const Tree& tree, const std::string& kept) {
    std::vector<bool> finished(tree.size(), true);
    for (size_t i = tree.size(); i-- > 0;) {
        const Node& node = tree[i];
        finished[i] = finished[i] && i > 0 && node.state == "done" && !node.next_run && node.name != kept;
        // The children of a supervisor that has finished are `stopped`, and go with it.
        if (!finished[i] && (node.state != "stopped" || node.name == kept)) finished[node.parent] = false;
    }
    for (size_t i = 1; i < tree.size(); ++i) finished[i] = finished[i] || finished[tree[i].parent];
    return finished;
}

}  // namespace

void TreeView::set_nodes(const Tree& all, const std::vector<std::optional<Usage>>& all_usages, bool folds,
                         const std::string& wanted) {
    const std::vector<bool> folded = folds ? finished_nodes(all, wanted) : std::vector<bool>(all.size());
    tree.clear();
    usages.clear();
    for (size_t i = 0; i < all.size(); ++i) {
        if (folded[i]) continue;
        if (all[i].name == wanted) selected = tree.size();
        tree.push_back(all[i]);
        usages.push_back(all_usages[i]);
    }
    std::vector<bool> has_later_sibling(all.size());  // by the parent's index in `all`
    for (size_t i = tree.size(); i-- > 1;) {
        tree[i].is_last = !has_later_sibling[tree[i].parent];
        has_later_sibling[tree[i].parent] = true;
    }
    selected = std::min(selected, tree.size() - 1);
    summary = summary_of(all);
    if (tree.size() < all.size())
        summary += fmt::format(" ({} folded away; f unfolds)", all.size() - tree.size());
}

void TreeView::scroll_to_selected(ScreenSize size) {
    const size_t rows = tree_rows(*this, size);
    const size_t earliest = std::max(selected + 1, rows) - rows;
    first_shown = std::clamp(first_shown, earliest, std::min(selected, tree.size() - rows));
}

bool has_output_pane(ScreenSize size) { return size.height >= height_for_output; }

Frame tree_frame(const TreeView& view, ScreenSize size) {
    const size_t width = is_output_beside(size) ? std::min(size.width / 2, widest_tree_pane) : size.width;
    Frame frame{{{view.summary}}};
    add_table(frame, view, tree_rows(view, size), {width, size.height});
    if (!has_output_pane(size)) return frame;
    const auto rows_left = [&] { return size.height - frame.size() - 2; };  // less a heading and the keys
    if (!is_output_beside(size)) {
        const size_t event_rows = std::min(rows_left() / 3, most_events_above_output);
        if (size.height >= height_for_events) add_events(frame, view, {width, event_rows});
        add_output(frame, view, {width, rows_left()});
        return frame;
    }
    add_events(frame, view, {width, rows_left()});
    const std::string divider = view.unicode ? " │ " : " | ";
    Frame output;
    add_output(output, view, {size.width - width - width_of(divider), size.height - 2});
    output.resize(frame.size());
    for (size_t y = 0; y < frame.size(); ++y) {
        frame[y] = fitted(std::move(frame[y]), width);
        frame[y].push_back({divider, Tone::faint});
        std::ranges::move(output[y], std::back_inserter(frame[y]));
    }
    return frame;
}

}  // namespace supctl
