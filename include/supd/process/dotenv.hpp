#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"

namespace supd::process {

struct EnvVariable {
    std::string name;
    std::string value;

    bool operator==(const EnvVariable&) const = default;
};

// Parses lines of `[export] NAME=value`, and returns them in order, repeats included. A quoted value may span
// lines, and double quotes allow \n, \r, \t, \", \$ and \\. Nothing is expanded. An error begins with
// "FILE:LINE: " and never shows a value, which may be a secret.
//
// A file that cannot be read so is read again with systemd's ";" comments and continued lines. They come
// second because in a .env file a backslash at the end of a line is part of the value.
Result<std::vector<EnvVariable>> parse_dotenv(std::string_view text, std::string_view file);

}  // namespace supd::process
