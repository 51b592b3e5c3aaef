#pragma once

#include <string>
#include <string_view>

#include "supd/base/result.hpp"

namespace supd {

// Reading a pipe waits for its writer, which the daemon's loop must never do.
enum class Pipes { refused, allowed };

// The whole file, or an error if it is longer than `limit` bytes.
Result<std::string> read_file(const std::string& path, size_t limit, Pipes pipes = Pipes::refused);
// `path` names the file in an error.
Result<std::string> read_open_file(int fd, const std::string& path, size_t limit,
                                   Pipes pipes = Pipes::refused);

// Retries after a short write. `fd` must be blocking.
Result<> write_all(int fd, std::string_view bytes);

}  // namespace supd
