#include "supd/logs/format.hpp"

#include <algorithm>

#include "supd/base/journald.hpp"
#include "supd/base/json_writer.hpp"

namespace supd::logs {
namespace {

bool is_written_as_text(spec::LogFormat format) {
    return format == spec::LogFormat::text || format == spec::LogFormat::pretty;
}

}  // namespace

std::string_view lines_within(std::string_view lines, size_t bytes) {
    if (lines.size() <= bytes) return lines;
    return lines.substr(0, lines.substr(0, bytes).rfind('\n') + 1);
}

std::string_view first_line(std::string_view lines) {
    return lines.substr(0, std::min(lines.find('\n'), lines.size()) + 1);
}

size_t count_lines(std::string_view lines) { return static_cast<size_t>(std::ranges::count(lines, '\n')); }

std::string without_priorities(std::string_view lines) {
    std::string plain;
    while (!lines.empty()) {
        std::string_view line = take_line(lines);
        journald::take_priority(line);
        plain.append(line).push_back('\n');
    }
    return plain;
}

std::string Formatter::text_head(WallTime time, std::string_view name) const {
    return fmt::format("{} {}{} ", format_wall_time(time), name_prefix, name);
}

void Formatter::append_displayed(std::string& out, LinePrinter& terminal, WallTime time,
                                 std::string_view name, std::string_view lines,
                                 bool is_from_child_supd) const {
    const bool has_heads = format != spec::LogFormat::raw;
    std::string head = has_heads ? text_head(time, name) : "";
    while (!lines.empty()) {
        const bool is_unfinished = lines.find('\n') == std::string_view::npos;
        std::string_view message = take_line(lines);
        if (has_heads && is_from_child_supd) {
            // A carriage return in the message must not erase the child's time and name.
            const size_t head_size = message.find(' ', message.find(' ') + 1) + 1;
            head = displayed(message.substr(0, head_size));
            message.remove_prefix(head_size);
        }
        terminal.append(out, {name, head, message, is_unfinished});
    }
}

void write_topic(JsonWriter& json, const Topic& topic) {
    json.field("stream", stream_name(StandardStream::error)).field("event", topic.event);
    json.field("child", topic.child.empty() ? std::nullopt : std::optional{topic.child});
    json.field("level", topic.level);
}

void Formatter::append_own(std::string& out, WallTime time, const std::string& message,
                           const Topic& topic) const {
    if (format != spec::LogFormat::json) return append(out, time, "supd", message + '\n');
    const std::string child = topic.child.empty() ? "" : name_prefix + std::string{topic.child};
    JsonWriter json;
    json.begin_object().field("time", format_wall_time(time)).field("name", name_prefix + "supd");
    write_topic(json.field("message", message), {topic.level, topic.event, child});
    out.append(json.end_object().text()).push_back('\n');
}

void Formatter::append(std::string& out, WallTime time, std::string_view name, std::string_view lines,
                       StandardStream stream) const {
    if (format == spec::LogFormat::raw) {
        out += lines;
    } else if (format != spec::LogFormat::json) {
        const std::string head = text_head(time, name);
        while (!lines.empty()) out.append(head).append(take_line(lines)).push_back('\n');
    } else {
        // The lines share all but their message, so that part is written once.
        JsonWriter json;
        json.begin_object()
            .field("time", format_wall_time(time))
            .field("name", name_prefix + std::string{name});
        const std::string head = json.key("message").take();
        const std::string_view tail =
            stream == StandardStream::out ? ",\"stream\":\"stdout\"}\n" : ",\"stream\":\"stderr\"}\n";
        while (!lines.empty()) {
            out += head;
            append_json_string(out, take_line(lines));
            out += tail;
        }
    }
}

void Formatter::append_for_journald(std::string& out, WallTime time, std::string_view name,
                                    std::string_view lines, StandardStream stream) const {
    if (!is_written_as_text(format)) return append(out, time, name, lines, stream);
    while (!lines.empty()) {
        std::string_view message = take_line(lines);
        out.append(journald::take_priority(message));
        out.append(name_prefix).append(name).append(" ").append(message).push_back('\n');
    }
}

void Formatter::append_own_for_journald(std::string& out, WallTime time, const std::string& message,
                                        const Topic& topic) const {
    out += topic.level == Level::error     ? journald::error
           : topic.level == Level::warning ? journald::warning
                                           : journald::info;
    if (!is_written_as_text(format)) return append_own(out, time, message, topic);
    out.append(name_prefix).append("supd ").append(message).push_back('\n');
}

}  // namespace supd::logs
