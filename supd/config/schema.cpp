#include "schema.hpp"

#include <fmt/format.h>

#include <array>

#include "supd/base/text.hpp"

namespace supd::config::schema {
namespace {

constexpr std::array<std::string_view, 1> infinity{"infinity"};

std::string matching(const std::string& pattern) {
    return R"("type": "string", "pattern": )" + json_quote(pattern + R"(|\$\{env:)");
}

std::string defined(std::string_view name) { return fmt::format(R"("$ref": "#/definitions/{}")", name); }

std::string array_of(const std::string& item) { return R"("type": "array", "items": {)" + item + "}"; }

std::string indented(std::string_view lines) {
    std::string text;
    for (const std::string_view line : split(lines, '\n')) text.append("  ").append(line).append("\n");
    return text;
}

// JSON Schema's patterns have no flag for letter case.
std::string in_any_case(std::string_view word) {
    std::string pattern;
    for (const char letter : word) {
        pattern +=
            letter == '_' ? "[-_]" : fmt::format("[{}{}]", letter, static_cast<char>(letter - 'a' + 'A'));
    }
    return pattern;
}

}  // namespace

std::string text() { return R"("type": "string")"; }
std::string texts() { return array_of(text()); }
std::string boolean() { return defined("boolean"); }
std::string integer() { return defined("integer"); }
std::string integers() { return array_of(integer()); }
std::string count_or_infinity() { return either(integer(), defined("infinity")); }
std::string text_or_integer() { return R"("type": ["string", "integer"])"; }
std::string duration() { return defined("duration"); }
std::string duration_or_infinity() { return either(duration(), defined("infinity")); }
std::string command() { return defined("command"); }

std::string variables() {
    return R"("type": "object", "additionalProperties": {"type": ["string", "integer", "boolean"]})";
}

std::string words(std::span<const std::string_view> words) {
    std::vector<std::string> quoted;
    std::vector<std::string> patterns;
    for (const std::string_view word : words) {
        quoted.push_back(json_quote(word));
        patterns.push_back(in_any_case(word));
    }
    return either(R"("enum": [)" + join(quoted, ", ") + "]", matching("^ *(" + join(patterns, "|") + ") *$"));
}

std::string either(const std::string& first, const std::string& second) {
    return R"("anyOf": [{)" + first + "}, {" + second + "}]";
}

std::string property(std::string_view name, std::string_view help, const std::string& schema) {
    return fmt::format(R"({}: {{"description": {}, {}}})", json_quote(name), json_quote(help), schema);
}

std::string table(const std::vector<std::string>& properties) {
    return "\"type\": \"object\", \"additionalProperties\": false, \"properties\": {\n" +
           indented(join(properties, ",\n")) + "}";
}

std::string tables_by_name(const std::string& schema) {
    return R"("type": "object", "propertyNames": {"pattern": "^[^@/]+$"}, "additionalProperties": {)" +
           schema + "}";
}

std::string document(const std::string& file) {
    const std::vector<std::string> definitions{
        property("boolean", "true or false",
                 either(R"("type": "boolean")", R"("type": "string", "pattern": "\\$\\{env:")")),
        property("integer", "A whole number", either(R"("type": "integer")", matching("^ *-?[0-9]+ *$"))),
        property("infinity", "No limit", words(infinity)),
        property("duration", R"(A length of time, such as "250ms", "5s" or "1m30s")",
                 either(R"("const": 0)", matching("^ *(0|([0-9.]+ *([mM]?[sS]|[mMhHdD]) *)+)$"))),
        property("command", "A line for sh, or a program and its arguments",
                 either(text(), texts() + R"(, "minItems": 1)")),
    };
    const std::vector<std::string> members{
        R"("$schema": "http://json-schema.org/draft-07/schema#")",
        R"("title": "supd tree file")",
        file,
        "\"definitions\": {\n" + indented(join(definitions, ",\n")) + "}",
    };
    return "{\n" + indented(join(members, ",\n")) + "}\n";
}

}  // namespace supd::config::schema
