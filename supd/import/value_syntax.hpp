#pragma once

#include <functional>

#include "supd/base/result.hpp"
#include "supd/base/toml_text.hpp"

// Parsers for the three syntaxes in supervisord's values, each following the Python code that reads it. A
// reference (see toml_text.hpp) is treated as part of a word.
namespace supd::importer {

using Variables = std::vector<std::pair<std::string, std::string>>;

using Expansions = std::function<Result<std::string>(const std::string& name)>;

// "%(name)s", "%(name)02d" and "%%". A reference has no width, so padding one is an error.
Result<std::string> expand(std::string_view text, const Expansions& value_of);

struct Words {
    std::vector<std::string> words;
    std::vector<std::string> unquoted_references;  // whose values supervisord would split at spaces
};

// Splits the value of `command` into arguments.
Result<Words> split_words(std::string_view text);

// Splits the value of `environment`: KEY="value",KEY=value.
Result<Variables> split_variables(std::string_view text);

}  // namespace supd::importer
