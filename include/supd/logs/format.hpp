#pragma once

#include "supd/base/json_writer.hpp"
#include "supd/base/line_printer.hpp"
#include "supd/logs/line.hpp"
#include "supd/spec/tree.hpp"

// Throughout the module, `lines` is a run of whole lines, each with its newline.
namespace supd::logs {

// Removes the first line, and returns it without its newline.
inline std::string_view take_line(std::string_view& lines) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    return line;
}

// As many leading lines as fit in `bytes`, which may be none.
std::string_view lines_within(std::string_view lines, size_t bytes);

// The first line, with its newline.
std::string_view first_line(std::string_view lines);

size_t count_lines(std::string_view lines);

// Without the prefixes that are meant for systemd's journal.
std::string without_priorities(std::string_view lines);

// The members that follow `message` in the JSON of a line of supd's own.
void write_topic(JsonWriter& json, const Topic& topic);

// It takes `pretty` for `text`, which is what log files and the supd above then get. See pretty.hpp.
struct Formatter {
    spec::LogFormat format = spec::LogFormat::text;
    std::string name_prefix;

    void append(std::string& out, WallTime time, std::string_view name, std::string_view lines,
                StandardStream stream = StandardStream::out) const;
    void append_own(std::string& out, WallTime time, const std::string& message, const Topic& topic) const;
    // As those two, for systemd's journal: the text format has no time, and a priority comes first.
    void append_for_journald(std::string& out, WallTime time, std::string_view name, std::string_view lines,
                             StandardStream stream) const;
    void append_own_for_journald(std::string& out, WallTime time, const std::string& message,
                                 const Topic& topic) const;
    // For a terminal, in any format but JSON. `lines` may end with an unfinished line. A child supd's lines
    // are formatted already.
    void append_displayed(std::string& out, LinePrinter& terminal, WallTime time, std::string_view name,
                          std::string_view lines, bool is_from_child_supd) const;

private:
    std::string text_head(WallTime time, std::string_view name) const;
};

}  // namespace supd::logs
