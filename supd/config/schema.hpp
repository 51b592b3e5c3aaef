#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// Pieces of JSON Schema, each the members of an object without its braces.
namespace supd::config::schema {

std::string text();
std::string texts();
std::string boolean();
std::string integer();
std::string integers();
std::string count_or_infinity();
std::string text_or_integer();
std::string duration();
std::string duration_or_infinity();
std::string command();
std::string variables();

std::string words(std::span<const std::string_view> words);
std::string either(const std::string& first, const std::string& second);
std::string property(std::string_view name, std::string_view help, const std::string& schema);
std::string table(const std::vector<std::string>& properties);
std::string tables_by_name(const std::string& schema);

template <const auto& list>
std::string one_of() {
    return words(list);
}

// The whole schema, given the shape of a file.
std::string document(const std::string& file);

}  // namespace supd::config::schema
