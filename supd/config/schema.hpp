#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/enums.hpp"

// The types of the tree file's values, from which its JSON Schema is written.
namespace supd::config::schema {

// A value for a key, in TOML, that differs from its default. tests/unit/config/key_tables.cpp tries each.
struct Example {
    constexpr Example(const char* value, const char* context = "") : value(value), context(context) {}

    std::string_view value;
    // Lines of `key = value` that the same table needs for the example to be valid. For a key that cannot
    // be left out, they give it another value to compare with.
    std::string_view context;
};

struct Property;

struct Type {
    std::vector<std::pair<std::string_view, std::string>> keywords;  // JSON Schema's, each with its JSON
    std::vector<Type> any_of;
    std::shared_ptr<const Type> items;   // of an array
    std::shared_ptr<const Type> values;  // of a table whose keys the user chooses
    std::vector<Property> properties;    // of a table with fixed keys
};

struct Property {
    std::string_view name;
    std::string_view help;
    Example example;
    Type type;
};

Type text();
Type texts();
Type boolean();
Type only_false();
Type integer();
Type integers();
Type count_or_infinity();
Type text_or_integer();
Type text_or_number();
Type duration();
Type duration_or_infinity();
Type command();
Type scalar();

Type keywords(std::span<const std::string_view> words);
Type either(Type first, Type second);
Type array_of(Type item);
Type table_of(Type value);
Type table(std::vector<Property> properties);
Type tables_by_name(Type table);

template <NamedEnum Enum>
Type one_of() {
    return keywords(enum_names<Enum>);
}

// The JSON Schema of a whole file of this type.
std::string document(const Type& file);

}  // namespace supd::config::schema
