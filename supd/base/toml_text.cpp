#include "supd/base/toml_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"

namespace supd {
namespace {

constexpr size_t one_line_array_bytes = 96;

std::string in_quotes(std::string_view text) {
    const bool needs_escapes = text.find_first_of("\"\\") != std::string_view::npos;
    if (needs_escapes && text.find('\'') == std::string_view::npos && printable(text) == text) {
        return fmt::format("'{}'", text);
    }
    // A JSON string is a TOML string, once DEL is escaped. `printable` does that for the C1 controls.
    std::string quoted;
    for (const char byte : JsonWriter{}.value(text).take())
        quoted += byte == '\x7f' ? "\\u007f" : std::string{byte};
    return printable(quoted);
}

std::string escape_substitutions(std::string_view text) {
    std::string escaped;
    for (; !text.empty(); text.remove_prefix(1)) {
        if (text.starts_with("${env:") || text.starts_with("${instance:")) escaped += '$';
        escaped += text.front();
    }
    return escaped;
}

}  // namespace

std::string reference(std::string_view name) { return reference_mark + std::string{name} + reference_mark; }

std::string toml_key(std::string_view name) {
    const auto is_bare = [](unsigned char byte) {
        return std::isalnum(byte) != 0 || byte == '_' || byte == '-';
    };
    return !name.empty() && std::ranges::all_of(name, is_bare) ? std::string{name} : in_quotes(name);
}

std::string toml_string(std::string_view text) {
    std::string value;
    bool is_reference = false;
    for (const std::string_view part : split(text, reference_mark)) {
        if (!std::exchange(is_reference, !is_reference)) {
            value += escape_substitutions(part);
            continue;
        }
        // "$${env:" stands for literal text, so a "$" before a reference is written as a reference too.
        if (value.ends_with('$')) value += "{env:DOLLAR_SIGN:-$}";
        value += fmt::format("${{{}}}", part);
    }
    return in_quotes(value);
}

std::string toml_array(const std::vector<std::string>& texts) {
    std::vector<std::string> items(texts.size());
    std::ranges::transform(texts, items.begin(), toml_string);
    const std::string line = join(items, ", ");
    if (line.size() <= one_line_array_bytes) return "[" + line + "]";
    return "[\n    " + join(items, ",\n    ") + ",\n]";
}

}  // namespace supd
