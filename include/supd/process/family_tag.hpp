#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace supd::process {

// Identifies one run of a worker or of a short-lived command. Keep the numbers small: they index an array.
using Slot = uint32_t;
inline constexpr Slot slot_count = 1U << 18;
// The daemon process has a tag too, by which a later supd knows it if it has outlived its keeper.
inline constexpr Slot daemon_slot = slot_count - 1;

// Identifies one supd in family tags and in the names of cgroups and directories. An upgrade does not change
// it.
struct DaemonId {
    uint32_t socket_hash = 0;  // of the control socket's name and the PID namespace; 0 with no socket
    pid_t pid = 0;

    static DaemonId for_socket(std::string_view socket_name,
                               pid_t pid = ::getpid());  // the name may be empty
    bool operator==(const DaemonId&) const = default;
};

// Every process of a family inherits the family's tag twice: as its soft RLIMIT_LOCKS, which the kernel
// ignores, and in this variable. A tag can be forged, so it only tells which family a descendant of supd is
// in.
inline constexpr std::string_view tag_variable = "SUPD_FAMILY";

struct FamilyTag {
    DaemonId daemon_id;
    Slot slot = 0;

    uint64_t encode() const;
    static std::optional<FamilyTag> decode(uint64_t number);
};

}  // namespace supd::process
