#pragma once

#include <cstdint>
#include <optional>

namespace supd::logs {

// The keys of a spec::Output that hold for a file as a whole. The last of its users to start decides them.
struct FileSettings {
    uint64_t max_size = 0;  // 0 never rotates
    uint32_t keep = 0;
    std::optional<uint32_t> create_mode;
    bool owner_only = false;
    bool verbatim = false;
};

}  // namespace supd::logs
