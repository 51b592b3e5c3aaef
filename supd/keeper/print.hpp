#pragma once

#include <unistd.h>

#include <string>
#include <tuple>

#include "supd/base/files.hpp"

namespace supd::keeper {

inline void print(const std::string& message) {
    std::ignore = write_all(STDERR_FILENO, "supd: " + message + "\n");
}

}  // namespace supd::keeper
