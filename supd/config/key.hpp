#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "schema.hpp"
#include "supd/base/text.hpp"
#include "value.hpp"

namespace supd::config {

// The one declaration of a key. Its parsing, "did you mean", its schema and its test all come from this.
template <typename Target>
struct Key {
    std::string_view name;
    std::string_view help;
    schema::Example example;
    schema::Type (*type)();
    void (*read)(const Value&, Target&);
};

template <typename Keys>
auto find_key(const Keys& keys, std::string_view name) {
    const auto found =
        std::find_if(std::begin(keys), std::end(keys), [&](auto& key) { return key.name == name; });
    return found == std::end(keys) ? nullptr : &*found;
}

// The names of the keys in all of these lists.
template <typename... Lists>
std::vector<std::string> names_of(const Lists&... lists) {
    std::vector<std::string> names;
    const auto add = [&](const auto& keys) {
        for (const auto& key : keys) names.emplace_back(key.name);
    };
    (add(lists), ...);
    return names;
}

// The schema of a table that has the keys of all these lists.
template <typename... Lists>
schema::Type table_schema(const Lists&... lists) {
    std::vector<schema::Property> properties;
    const auto add = [&](const auto& keys) {
        for (const auto& key : keys) properties.push_back({key.name, key.help, key.example, key.type()});
    };
    (add(lists), ...);
    return schema::table(std::move(properties));
}

// The message for a key that is not among the `known` ones, with advice.
std::string describe_unknown_key(std::string_view name, std::string_view table,
                                 const std::vector<std::string>& known);

[[noreturn]] void refuse_unknown_key(const Value& member, std::string_view table,
                                     const std::vector<std::string>& known);

// Reads the member if it is one of these keys.
template <typename Keys, typename Target>
bool read_key(const Keys& keys, const Value& member, Target& target) {
    const auto* key = find_key(keys, member.name());
    if (key) key->read(member, target);
    return key != nullptr;
}

// Whether the table was read without an error.
template <typename Keys, typename Target>
bool read_table(const Value& table, const Keys& keys, Target& target) {
    return table.try_read([&] {
        table.each_member([&](const Value& member) {
            if (!read_key(keys, member, target)) refuse_unknown_key(member, table.name(), names_of(keys));
        });
    });
}

}  // namespace supd::config
