#include "supd/process/family_tag.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace supd::process {
namespace {

// The bits of a tag, from the low end: the slot, the pid, the socket hash, and a four-bit magic number that
// leaves the sign bit clear.
constexpr int pid_shift = 18;
constexpr int hash_shift = 40;
constexpr int magic_shift = 60;
constexpr uint64_t tag_magic = 0b0101;
constexpr uint64_t pid_mask = (uint64_t{1} << (hash_shift - pid_shift)) - 1;
constexpr uint64_t hash_mask = (uint64_t{1} << (magic_shift - hash_shift)) - 1;
static_assert(slot_count == 1U << pid_shift);

// FNV-1a. Unlike std::hash it is the same in every build, which matters as one supd reads the tags of
// another.
uint64_t stable_hash(std::string_view text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
    return hash;
}

}  // namespace

DaemonId DaemonId::for_socket(std::string_view socket_name, pid_t pid) {
    if (socket_name.empty()) return {0, pid};
    struct stat pid_namespace {};
    ::stat("/proc/self/ns/pid", &pid_namespace);
    const uint64_t hash = stable_hash(socket_name) + pid_namespace.st_ino;
    return {static_cast<uint32_t>(1 + hash % hash_mask), pid};
}

uint64_t FamilyTag::encode() const {
    return tag_magic << magic_shift | uint64_t{daemon_id.socket_hash} << hash_shift |
           static_cast<uint64_t>(daemon_id.pid) << pid_shift | slot;
}

std::optional<FamilyTag> FamilyTag::decode(uint64_t number) {
    if (number >> magic_shift != tag_magic) return std::nullopt;
    const DaemonId daemon_id{static_cast<uint32_t>(number >> hash_shift & hash_mask),
                             static_cast<pid_t>(number >> pid_shift & pid_mask)};
    return FamilyTag{daemon_id, static_cast<Slot>(number % slot_count)};
}

}  // namespace supd::process
