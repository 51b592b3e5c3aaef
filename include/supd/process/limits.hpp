#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace supd::process {

struct DescriptorLimit {
    uint64_t soft = 0;
    uint64_t hard = 0;
};

// Raises supd's soft limit on open files to the hard one, and returns what it was.
DescriptorLimit raise_descriptor_limit();

// Grows the kernel's descriptor table to hold `count`. Call it before a second thread exists: from then on,
// each doubling of the table waits some milliseconds for an RCU grace period.
void grow_descriptor_table(size_t count);

// Returns a warning for each limit that is too low, with the number needed. `descriptors` is how many supd
// holds for all the workers together; this function adds the few that supd needs for itself.
std::vector<std::string> limit_warnings(size_t workers, size_t descriptors);

}  // namespace supd::process
