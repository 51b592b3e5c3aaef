#pragma once

#include <functional>
#include <optional>

#include "supd/base/result.hpp"
#include "supd/base/toml_text.hpp"

// Parsers for the syntaxes in supervisord's values, each following the Python code that reads it. A
// reference (see toml_text.hpp) is treated as part of a word.
namespace supd::importer {

using Variables = std::vector<std::pair<std::string, std::string>>;

using Expansions = std::function<Result<std::string>(const std::string& name)>;

// Python's % operator: "%(name)s", "%(name)02d", "%%" and so on. A plain "%s" asks for the empty name. A
// reference has no width, so padding one is an error.
Result<std::string> expand(std::string_view text, const Expansions& value_of);

// As Python's int() reads it. A number that is too large becomes the largest that fits.
std::optional<int64_t> parse_integer(std::string_view text, int base = 10);

// Splits the value of `environment`: KEY="value",KEY=value.
Result<Variables> split_variables(std::string_view text);

}  // namespace supd::importer
