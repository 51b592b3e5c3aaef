#pragma once

#include <tuple>
#include <type_traits>

#include "supd/base/name_list.hpp"

// Lists the members of a plain struct, so that code which saves, compares or prints it can visit them all.
// The build fails if one is left out. The members' names become the names in JSON.
//
//     struct Backoff {
//         Duration min, max;
//         SUPD_FIELDS(min, max);
//     };
//     for_each_field(backoff, [](std::string_view name, auto& value) { ... });
#define SUPD_FIELDS(...)                                                                                     \
    auto field_values() { return std::tie(__VA_ARGS__); }                                                    \
    auto field_values() const { return std::tie(__VA_ARGS__); }                                              \
    void every_member_must_be_in_SUPD_FIELDS() const { [[maybe_unused]] const auto& [__VA_ARGS__] = *this; } \
    static constexpr auto field_names =                                                                      \
        supd::name_list::split<supd::name_list::count(#__VA_ARGS__)>(#__VA_ARGS__)

namespace supd {

// A struct with no members needs no list.
template <typename T>
concept HasFields = std::is_empty_v<T> || requires {
    T::field_names;
};

template <HasFields T, typename Visit>
void for_each_field([[maybe_unused]] T& object, [[maybe_unused]] const Visit& visit) {
    if constexpr (!std::is_empty_v<T>) {
        size_t index = 0;
        std::apply([&](auto&... values) { (visit(T::field_names[index++], values), ...); },
                   object.field_values());
    }
}

// Visits the same member of two objects together.
template <HasFields T, typename Visit>
void for_each_field_pair(const T& a, const T& b, const Visit& visit) {
    [&]<size_t... index>(std::index_sequence<index...>) {
        (visit(T::field_names[index], std::get<index>(a.field_values()), std::get<index>(b.field_values())),
         ...);
    }
    (std::make_index_sequence<T::field_names.size()>{});
}

}  // namespace supd
