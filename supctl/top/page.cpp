#include "page.hpp"

#include <algorithm>
#include <array>

#include "supctl/views/status.hpp"
#include "supd/base/text.hpp"
#include "supd/request/request.hpp"

namespace supctl {
namespace {

struct Column {
    std::string_view title;
    size_t needs_width;  // of the screen, beside the names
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
constexpr size_t frame_rows = 3;  // the summary, the titles and the keys

using Cells = std::array<std::string, table_columns.size()>;

std::string memory_in_words(uint64_t bytes) {
    const double mebibytes = static_cast<double>(bytes) / (1 << 20);
    return mebibytes < 1000 ? fmt::format("{:.1f}M", mebibytes) : fmt::format("{:.1f}G", mebibytes / 1024);
}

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

void add_table(Page& page, const Scene& scene, ScreenSize size) {
    const std::vector<std::string> labels = branch_labels(scene.tree, scene.unicode);
    const size_t name_room = std::max(size.width, state_room + 4) - state_room;
    std::vector<Cells> table(1);
    std::ranges::transform(table_columns, table[0].begin(),
                           [](Column column) { return std::string{column.title}; });
    const size_t end = std::min(scene.tree.size(), scene.first_shown + tree_rows(scene, size));
    for (size_t i = scene.first_shown; i < end; ++i) {
        table.push_back(cells_of(scene.tree[i], cut_to(labels[i], name_room), scene.usages[i]));
    }
    // The figures have room to grow, so that the columns stand still.
    std::array<size_t, table_columns.size()> widths{0, 0, 0, 5, 6};
    for (const Cells& cells : table) {
        for (size_t c = 0; c < cells.size(); ++c) widths[c] = std::max(widths[c], width_of(cells[c]));
    }
    const auto has_room_for = [&](Column column) { return widths[0] + column.needs_width <= size.width; };

    for (size_t r = 0; r < table.size(); ++r) {
        const size_t index = scene.first_shown + r - 1;
        Row& row = page.emplace_back();
        row.emphasis = r == 0 ? Emphasis::heading : index == scene.chosen ? Emphasis::chosen : Emphasis::none;
        for (size_t c = 0; c < table_columns.size(); ++c) {
            if (!has_room_for(table_columns[c])) continue;
            const std::string& cell = table[r][c];
            const std::string padding(widths[c] - width_of(cell), ' ');
            row.spans.push_back({(c <= state_column ? cell + padding : padding + cell) + "  ",
                                 r > 0 && c == state_column ? tone_of_state(cell) : Tone::plain});
        }
        if (r > 0) row.spans.push_back({notes_on(scene.tree[index], !has_room_for(table_columns.back()))});
    }
}

Row plain_row(std::string text, Emphasis emphasis = Emphasis::none, Tone tone = Tone::plain) {
    return {{{std::move(text), tone}}, emphasis};
}

void end_with(Page& page, Row last, ScreenSize size) {
    page.resize(std::max<size_t>(size.height, 1) - 1);
    page.push_back(std::move(last));
}

}  // namespace

size_t tree_rows(const Scene& scene, ScreenSize size) {
    const size_t room = std::max(size.height, frame_rows + 1) - frame_rows;
    const size_t kept_for_events = room >= 9 ? room / 3 : 0;
    return std::min(scene.tree.size(), room - kept_for_events);
}

Page tree_page(const Scene& scene, ScreenSize size) {
    Page page{plain_row(summary_of(scene.tree))};
    add_table(page, scene, size);
    if (page.size() + 3 < size.height) {
        page.emplace_back();
        page.push_back(plain_row("EVENTS", Emphasis::heading));
        const size_t count = std::min(scene.events.size(), size.height - page.size() - 1);
        for (size_t i = scene.events.size() - count; i < scene.events.size(); ++i) {
            page.push_back(plain_row(scene.events[i]));
        }
    }
    constexpr std::string_view keys = "q quit  r restart  s stop  u start  l logs  w why  arrows choose";
    end_with(page,
             scene.notice.empty() ? plain_row(std::string{keys}, Emphasis::none, Tone::faint)
                                  : plain_row(printable(scene.notice), Emphasis::heading),
             size);
    return page;
}

Page text_page(const std::string& title, const std::vector<std::string>& lines, size_t back,
               ScreenSize size) {
    Page page;
    for (size_t i = 0; i + back < lines.size(); ++i) {
        std::string line = lines[i];
        std::ranges::replace(line, '\t', ' ');
        std::string_view rest = line;
        do {
            const std::string_view part = cut_to(rest, std::max<size_t>(size.width, 1));
            page.push_back(plain_row(std::string{part}));
            rest.remove_prefix(part.size());
        } while (!rest.empty());
    }
    const size_t room = std::min(page.size(), std::max<size_t>(size.height, 2) - 2);
    page.erase(page.begin(), page.end() - static_cast<ptrdiff_t>(room));
    page.insert(page.begin(), plain_row(printable(title), Emphasis::heading));
    end_with(page, plain_row("q back  arrows scroll", Emphasis::none, Tone::faint), size);
    return page;
}

}  // namespace supctl
