#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <string>

#include "supd/base/result.hpp"

namespace supd::daemon {

struct PidFile {
    pid_t pid = 0;
    std::chrono::system_clock::time_point written;

    // Whether it was there well before a process that started then, in clock ticks since the boot. It then
    // means an earlier process with that pid, as it may after a restart of a container.
    bool is_older_than(uint64_t start_time) const;
};

// It may wait for ever. No error quotes the file, which its worker could have linked to a secret.
Result<PidFile> read_pid_file(const std::string& path);

}  // namespace supd::daemon
