#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace supd::process {

// Names one run of a worker or of a short-lived command. Keep them dense: they index an array.
using Slot = uint32_t;
inline constexpr Slot slot_count = 1U << 18;

// One supd, as its processes, cgroups and directories name it. An upgrade leaves it the same.
struct DaemonId {
    uint32_t socket_hash = 0;  // a hash of the control socket's name and the PID namespace; 0 with no socket
    pid_t pid = 0;

    static DaemonId for_socket(std::string_view socket_name);  // this process; the name may be empty
    bool operator==(const DaemonId&) const = default;
};

// What every process of a family inherits: as its soft RLIMIT_LOCKS, which the kernel ignores, and as
// this variable. Anyone can forge one, so it sorts supd's descendants but proves nothing about others.
inline constexpr std::string_view tag_variable = "SUPD_FAMILY";

struct FamilyTag {
    DaemonId daemon_id;
    Slot slot = 0;

    uint64_t encode() const;
    static std::optional<FamilyTag> decode(uint64_t number);
};

}  // namespace supd::process
