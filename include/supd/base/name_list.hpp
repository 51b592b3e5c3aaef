#pragma once

#include <algorithm>
#include <array>
#include <string_view>

// Splits the text of a macro's arguments, "a, b, c", at compile time. See enums.hpp and fields.hpp.
namespace supd::name_list {

constexpr size_t count(std::string_view list) {
    return static_cast<size_t>(std::count(list.begin(), list.end(), ',')) + 1;
}

// A trailing underscore is dropped, so that `auto_` can stand for the word "auto".
template <size_t size>
constexpr std::array<std::string_view, size> split(std::string_view list) {
    std::array<std::string_view, size> names{};
    for (std::string_view& name : names) {
        const size_t end = std::min(list.find(','), list.size());
        name = list.substr(0, end);
        list.remove_prefix(std::min(end + 1, list.size()));
        while (name.starts_with(' ')) name.remove_prefix(1);
        while (name.ends_with(' ') || name.ends_with('_')) name.remove_suffix(1);
    }
    return names;
}

}  // namespace supd::name_list
