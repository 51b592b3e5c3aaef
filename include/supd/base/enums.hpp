#pragma once

#include <cstdint>
#include <optional>

#include "supd/base/name_list.hpp"

// Declares, at namespace scope, an enum whose enumerators are also its words in tree files, JSON and
// snapshots. Renaming one therefore changes a released format.
//
//     SUPD_ENUM(Restart, permanent, transient, temporary);
//     name_of(Restart::transient);      // "transient"
//     parse_enum<Restart>("temporary");  // Restart::temporary
#define SUPD_ENUM(Name, ...)                                                  \
    enum class Name : uint8_t { __VA_ARGS__ };                                \
    constexpr std::string_view enumerator_list(Name) { return #__VA_ARGS__; } \
    using supd::name_of

namespace supd {

template <typename T>
concept NamedEnum = requires(T value) {
    enumerator_list(value);
};

// In the order of the enumerators.
template <NamedEnum Enum>
inline constexpr auto enum_names =
    name_list::split<name_list::count(enumerator_list(Enum{}))>(enumerator_list(Enum{}));

template <NamedEnum Enum>
constexpr std::string_view name_of(Enum value) {
    return enum_names<Enum>.at(static_cast<size_t>(value));
}

template <NamedEnum Enum>
constexpr std::optional<Enum> parse_enum(std::string_view name) {
    const auto& names = enum_names<Enum>;
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) return std::nullopt;
    return static_cast<Enum>(found - names.begin());
}

}  // namespace supd
