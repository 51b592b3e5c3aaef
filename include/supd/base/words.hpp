#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"

namespace supd {

struct Words {
    std::vector<std::string> words;
    std::string unquoted;  // all of their characters that stood outside quotes
};

// Splits a line at white space. Quotes and backslashes work as in sh, and no other character is special.
Result<Words> split_words(std::string_view line);

// Whether `word` is in a list that has a space before and after each of its words.
bool is_listed(std::string_view word, std::string_view list);

}  // namespace supd
