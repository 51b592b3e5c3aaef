#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "diagnostics.hpp"

namespace supd::config {

// A TOML value, in a form that spares the rest of the module from compiling toml++.
struct TomlNode {
    enum class Type : uint8_t { table, array, string, integer, floating, boolean, date };

    std::string key;                 // empty for an item of an array
    std::string text;                // a string; or a number or a boolean, written out
    std::vector<TomlNode> children;  // in file order
    Position key_position;
    Position position;
    Type type = Type::table;

    const TomlNode* find(std::string_view name) const;

    // Where this table sets the key, or else where the table is.
    Position position_of(std::string_view name) const;
};

// Parses a file that has been added to the report.
std::optional<TomlNode> parse_document(uint32_t file, Diagnostics& diagnostics);

}  // namespace supd::config
