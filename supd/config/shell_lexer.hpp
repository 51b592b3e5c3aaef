#pragma once

#include <string>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/config/substitution.hpp"

namespace supd::config {

struct ShellToken {
    enum class Kind : uint8_t { word, redirection, separator, here_document };
    Kind kind = Kind::word;
    std::string space;     // the blanks before it
    std::string script;    // as written, but with a quoted variable in the place of each value
    std::string literal;   // a word without its quotes, and with its values
    bool expands = false;  // has a variable, a wildcard or the like, so it needs a shell
};

struct ShellLine {
    std::vector<ShellToken> tokens;  // without comments
    std::vector<size_t> numbers;     // the values that stand inside $((...))
};

// The shell variable that holds the value with this index.
std::string value_variable(size_t index);

// Splits a line into tokens. It knows sh's quoting, and of its grammar only what ends a $(...).
Result<ShellLine> split_shell_line(const Template& line);

}  // namespace supd::config
