#pragma once

#include "supd/base/unique_fd.hpp"

namespace supd::process {

// /dev/null. Where there is none, a descriptor that is at its end for readers and refuses writers.
UniqueFd open_null();

// Fills any of 0, 1 and 2 that is closed, so that no later file is taken for a standard stream.
void open_standard_streams();

}  // namespace supd::process
