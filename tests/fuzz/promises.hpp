#pragma once

#include <string>
#include <string_view>

#include "supd/base/result.hpp"

// What the targets share: the checks, and the ways to divide an input.
namespace supd::fuzz {

// Throws unless it is kept.
void promise(bool is_kept, std::string_view what, std::string_view detail = "");

template <typename T>
void promise(const Result<T>& result, std::string_view what) {
    if (!result) promise(false, what, result.error().message);
}

void check_message(std::string_view message);
// Checks the message, and returns false.
bool refused(std::string_view message);

inline bool has_nul(std::string_view text) { return text.find('\0') != std::string_view::npos; }

// Removes the text up to the separator, and the separator too.
std::string_view take_until(std::string_view& input, char separator);
// 0 if it is none.
uint32_t number_in(std::string_view text);

void write_file(const char* name, std::string_view text);
// What follows a form feed becomes the file "more", for the first to include.
std::string_view without_second_file(std::string_view input);

}  // namespace supd::fuzz
