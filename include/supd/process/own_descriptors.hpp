#pragma once

#include <vector>

// supd opens every descriptor with close-on-exec, which tells its own from those that it inherited.
namespace supd::process {

std::vector<int> inherited_descriptors();

// Closes supd's own descriptors, except those in `keep` and those of files. It returns the latter, since
// closing a file can wait for ever on its file system.
std::vector<int> close_own_descriptors(std::vector<int> keep);

}  // namespace supd::process
