#include "diagnostics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "supd/base/text.hpp"

namespace supd::config {
namespace {

constexpr size_t max_diagnostics = 1000;
constexpr size_t max_suggestions = 100;
constexpr size_t shortest_secret = 4;  // a shorter value would also match the other words of a message
constexpr size_t max_message_length = 1000;
constexpr size_t characters_around_caret = 100;

// The first `count` characters of UTF-8 text.
std::string_view first_characters(std::string_view text, size_t count) {
    size_t end = 0;
    for (; end < text.size(); ++end) {
        const bool continues = (static_cast<unsigned char>(text[end]) & 0xc0) == 0x80;
        if (!continues && count-- == 0) break;
    }
    return text.substr(0, end);
}

// The line, or the part of a long one that is near the column, with a caret below.
std::string excerpt(std::string_view line, Position position) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    const size_t before = std::max(position.column, 1U) - 1;
    const size_t skipped = before - std::min(before, characters_around_caret);
    line.remove_prefix(first_characters(line, skipped).size());
    const std::string_view shown = first_characters(line, 2 * characters_around_caret);
    const std::string_view lead = skipped > 0 ? "..." : "";
    std::string indent(lead.size(), ' ');
    for (const char byte : printable(first_characters(line, before - skipped))) {
        if ((static_cast<unsigned char>(byte) & 0xc0) != 0x80) indent += byte == '\t' ? '\t' : ' ';
    }
    const std::string number = fmt::format("{:5}", position.line);
    return fmt::format("{} | {}{}{}\n{} | {}^\n", number, lead, printable(shown),
                       shown.size() < line.size() ? "..." : "", std::string(number.size(), ' '), indent);
}

}  // namespace

uint32_t Diagnostics::add_file(std::string name, std::string text) {
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    files_.push_back({std::move(name), std::move(text)});
    return static_cast<uint32_t>(files_.size() - 1);
}

uint32_t Diagnostics::add_translation(std::string name, std::string text, std::vector<std::string> origins) {
    files_.push_back({std::move(name), std::move(text), std::move(origins)});
    return static_cast<uint32_t>(files_.size() - 1);
}

std::string Diagnostics::file_and_line(Position position) const {
    const File& file = files_[position.file];
    if (file.origins.empty()) return fmt::format("{}:{}", file.name, position.line);
    const size_t index = size_t{position.line} - 1;
    return index < file.origins.size() && !file.origins[index].empty() ? file.origins[index] : file.name;
}

void Diagnostics::hide_value(const std::string& name, std::string_view value) {
    if (trim(value).size() < shortest_secret) return;
    hidden_.try_emplace(std::string{trim(value)}, name);
    hidden_.try_emplace(printable(trim(value)), name);
}

std::string Diagnostics::without_hidden_values(std::string_view message) const {
    std::string shown;
    while (!message.empty()) {
        const auto found =
            std::ranges::find_if(hidden_, [&](const auto& each) { return message.starts_with(each.first); });
        shown +=
            found == hidden_.end() ? std::string{message.front()} : fmt::format("${{env:{}}}", found->second);
        message.remove_prefix(found == hidden_.end() ? 1 : found->first.size());
    }
    return shown;
}

void Diagnostics::error(Position position, std::string message) {
    ++errors_;
    keep({position, true, std::move(message)});
}

void Diagnostics::warning(Position position, std::string message) {
    ++warnings_;
    keep({position, false, std::move(message)});
}

void Diagnostics::keep(Diagnostic diagnostic) {
    // Warnings leave room for errors.
    if (kept_.size() >= (diagnostic.is_error ? max_diagnostics : max_diagnostics / 2)) return;
    std::string& message = diagnostic.message;
    if (!hidden_.empty()) message = without_hidden_values(message);
    // Cut out the middle of a long message, as its advice is at the end.
    if (const size_t kept = first_characters(message, max_message_length).size(); kept < message.size()) {
        const size_t head = first_characters(message, max_message_length / 8).size();
        size_t tail = message.size() - max_message_length / 4;
        tail += first_characters(std::string_view{message}.substr(tail), 0).size();
        message = message.substr(0, head) + "..." + message.substr(tail);
    }
    message = printable(message);
    kept_.push_back(std::move(diagnostic));
}

bool Diagnostics::wants_suggestions() const { return errors_ < max_suggestions; }

void Diagnostics::append(Diagnostics other) {
    errors_ += other.errors_;
    warnings_ += other.warnings_;
    if (other.kept_.empty()) return;
    for (Diagnostic& diagnostic : other.kept_) {
        diagnostic.position.file += static_cast<uint32_t>(files_.size());
        keep(std::move(diagnostic));
    }
    for (File& file : other.files_) files_.push_back(std::move(file));
}

std::string Diagnostics::render() const {
    std::multimap<Position, const Diagnostic*> sorted;
    for (const Diagnostic& diagnostic : kept_) sorted.emplace(diagnostic.position, &diagnostic);
    std::string text;
    Position reached;
    std::string_view rest;
    for (const auto& [position, diagnostic] : sorted) {
        const File& file = files_[position.file];
        const std::string_view severity = diagnostic->is_error ? "error" : "warning";
        if (position.line == 0 || !file.origins.empty()) {
            const std::string place = position.line == 0 ? file.name : file_and_line(position);
            text += fmt::format("{}: {}: {}\n", printable(place), severity, diagnostic->message);
            continue;
        }
        if (reached.line == 0 || reached.file != position.file) {
            reached = {position.file, 1};
            rest = file.text;
        }
        for (; reached.line < position.line; ++reached.line) {
            const size_t end = rest.find('\n');
            rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + 1);
        }
        text += fmt::format("{}:{}:{}: {}: {}\n", printable(file.name), position.line, position.column,
                            severity, diagnostic->message);
        text += excerpt(rest.substr(0, rest.find('\n')), position);
    }
    if (const size_t dropped = errors_ + warnings_ - kept_.size()) {
        text += fmt::format("and {} more, not shown\n", dropped);
    }
    return text;
}

std::vector<std::string> Diagnostics::messages() const {
    std::vector<std::string> all;
    all.reserve(kept_.size());
    for (const Diagnostic& diagnostic : kept_) all.push_back(diagnostic.message);
    return all;
}

}  // namespace supd::config
