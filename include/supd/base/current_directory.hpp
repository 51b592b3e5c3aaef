#pragma once

#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <string>

namespace supd {

// As the shell's `pwd` gives it, with the symbolic links that the user went through. A path that starts from
// it follows a link such as `current` to each new release. Empty if the directory has been deleted.
inline std::string current_directory() {
    const std::unique_ptr<char, decltype(&std::free)> path{::get_current_dir_name(), std::free};
    return path && *path == '/' ? path.get() : "";
}

}  // namespace supd
