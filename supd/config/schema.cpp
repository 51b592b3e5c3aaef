#include "schema.hpp"

#include <fmt/format.h>

#include <array>

#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"

namespace supd::config::schema {
namespace {

// A substitution can supply a value of any type.
constexpr std::string_view substitution_pattern = R"(\$\{env:)";

template <typename T>
Type with(std::string_view keyword, const T& value, Type type = {}) {
    type.keywords.emplace_back(keyword, JsonWriter{JsonWriter::Style::spaced}.value(value).take());
    return type;
}

Type matching(std::string_view pattern) {
    return with("pattern", fmt::format("{}|{}", pattern, substitution_pattern), text());
}

Type reference(std::string_view definition) {
    return with("$ref", fmt::format("#/definitions/{}", definition));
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

void write_members(JsonWriter& json, const Type& type);

void write_object(JsonWriter& json, const Type& type) {
    write_members(json.begin_object(), type);
    json.end_object();
}

// Each gets a line of its own, so that a new key is a small change to etc/supd.schema.json.
void write_described(JsonWriter& json, std::string_view name, std::string_view help, const Type& type) {
    write_members(json.new_line().key(name).begin_object().field("description", help), type);
    json.end_object();
}

void write_members(JsonWriter& json, const Type& type) {
    for (const auto& [keyword, value] : type.keywords) json.key(keyword).raw(value);
    if (type.items) write_object(json.key("items"), *type.items);
    if (type.values) write_object(json.key("additionalProperties"), *type.values);
    if (!type.any_of.empty()) {
        json.key("anyOf").begin_array();
        for (const Type& each : type.any_of) write_object(json, each);
        json.end_array();
    }
    if (!type.properties.empty()) {
        json.field("additionalProperties", false).key("properties").begin_object();
        for (const Property& key : type.properties) write_described(json, key.name, key.help, key.type);
        json.end_object();
    }
}

void write_definitions(JsonWriter& json) {
    write_described(json, "boolean", "true or false",
                    either(with("type", "boolean"), with("pattern", substitution_pattern, text())));
    write_described(json, "integer", "A whole number",
                    either(with("type", "integer"), matching("^ *-?[0-9]+ *$")));
    write_described(json, "infinity", "No limit", keywords(std::array<std::string_view, 1>{"infinity"}));
    write_described(json, "duration", R"(A length of time, such as "250ms", "5s" or "1m30s")",
                    either(with("const", 0), matching("^ *(0|([0-9.]+ *([mM]?[sS]|[mMhHdD]) *)+)$")));
    write_described(
        json, "command", "A line for sh, a program and its arguments, or a line to split into those",
        either(
            either(text(), with("minItems", 1, texts())),
            table({{"split", "A line that is split into words after substitution.", "'sleep 60'", text()}})));
}

}  // namespace

Type text() { return with("type", "string"); }
Type texts() { return array_of(text()); }
Type boolean() { return reference("boolean"); }
Type only_false() { return either(with("const", false), with("pattern", substitution_pattern, text())); }
Type integer() { return reference("integer"); }
Type integers() { return array_of(integer()); }
Type count_or_infinity() { return either(integer(), reference("infinity")); }
Type text_or_integer() { return with("type", std::array{"string", "integer"}); }
Type text_or_number() { return with("type", std::array{"string", "number"}); }
Type duration() { return reference("duration"); }
Type duration_or_infinity() { return either(duration(), reference("infinity")); }
Type command() { return reference("command"); }
Type scalar() { return with("type", std::array{"string", "integer", "boolean"}); }

Type keywords(std::span<const std::string_view> words) {
    std::vector<std::string> patterns;
    for (const std::string_view word : words) patterns.push_back(in_any_case(word));
    return either(with("enum", words), matching("^ *(" + join(patterns, "|") + ") *$"));
}

Type either(Type first, Type second) { return {.any_of = {std::move(first), std::move(second)}}; }

Type array_of(Type item) { return with("type", "array", {.items = std::make_shared<Type>(std::move(item))}); }

Type table_of(Type value) {
    return with("type", "object", {.values = std::make_shared<Type>(std::move(value))});
}

Type table(std::vector<Property> properties) {
    return with("type", "object", {.properties = std::move(properties)});
}

Type tables_by_name(Type table) {
    Type tables = table_of(std::move(table));
    JsonWriter names{JsonWriter::Style::spaced};
    write_object(names, with("pattern", "^[^@/]+$"));
    tables.keywords.emplace_back("propertyNames", names.take());
    return tables;
}

std::string document(const Type& file) {
    JsonWriter json{JsonWriter::Style::spaced};
    json.begin_object();
    json.new_line().field("$schema", "http://json-schema.org/draft-07/schema#");
    json.new_line().field("title", "supd tree file");
    write_members(json.new_line(), file);
    write_definitions(json.new_line().key("definitions").begin_object());
    return json.end_object().end_object().take() + "\n";
}

}  // namespace supd::config::schema
