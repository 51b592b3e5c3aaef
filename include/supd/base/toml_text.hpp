#pragma once

#include <string>
#include <string_view>
#include <vector>

// Writes the keys and values of a tree file.
namespace supd {

// These strings are literal text, apart from references, which become ${env:NAME} or ${instance:id}.
// A reference is its name between two NULs, since no value can hold a NUL.
inline constexpr char reference_mark = '\0';
std::string reference(std::string_view name);
inline bool has_reference(std::string_view text) {
    return text.find(reference_mark) != std::string_view::npos;
}

std::string toml_key(std::string_view name);

// A value that supd reads back as `text`, with its references filled in.
std::string toml_string(std::string_view text);
std::string toml_array(const std::vector<std::string>& texts);

}  // namespace supd
