#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report.hpp"

namespace supd::config {

// A TOML value, in a form that spares the rest of the module from compiling toml++.
struct Node {
    enum class Type : uint8_t { table, array, string, integer, fraction, boolean, date };

    std::string key;             // empty for an item of an array
    std::string text;            // a string; or a number or a boolean, written out
    std::vector<Node> children;  // in file order
    Position key_position;
    Position position;
    Type type = Type::table;

    const Node* find(std::string_view name) const;

    // Where this table sets the key, or else where the table is.
    Position position_of(std::string_view name) const;
};

// Parses a file that has been added to the report.
std::optional<Node> parse_document(uint32_t file, Report& report);

}  // namespace supd::config
