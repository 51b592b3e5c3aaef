#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdint>
#include <string_view>

// The memory that the keeper and its daemon share. It outlives any one daemon, but not an upgrade, so its
// layout is no stored format. Either process wakes the other with a CHLD signal.
namespace supd::process {

struct Exit {
    pid_t pid = 0;
    uint8_t code = 0;    // if `signal` is 0
    uint8_t signal = 0;  // the signal that killed the process, or 0

    static Exit from(const siginfo_t& waited) {
        const auto status = static_cast<uint8_t>(waited.si_status);
        return waited.si_code == CLD_EXITED ? Exit{waited.si_pid, status, 0} : Exit{waited.si_pid, 0, status};
    }
};

// One process writes and the other reads. The reader pops an item only once it has dealt with it, so a
// reader that is killed leaves the item for its successor.
template <typename Item, uint32_t capacity>
class SharedQueue {
public:
    uint32_t size() const { return pushed_ - popped_; }
    bool is_full() const { return size() == capacity; }
    const Item& front() const { return items_[popped_ % capacity]; }
    const Item& at(uint32_t index) const { return items_[(popped_ + index) % capacity]; }
    void pop() { ++popped_; }
    void push(const Item& item) {
        items_[pushed_ % capacity] = item;
        ++pushed_;
    }

private:
    std::atomic<uint32_t> pushed_;
    std::atomic<uint32_t> popped_;
    std::array<Item, capacity> items_;
};

// Text of a bounded length. What does not fit is left off.
template <size_t capacity>
struct SharedText {
    size_t size;
    std::array<char, capacity> bytes;

    void assign(std::string_view text) { size = text.copy(bytes.data(), capacity); }
    std::string_view view() const { return {bytes.data(), size}; }
};

// A count for each signal, so that a flood of one cannot crowd out another.
struct ForwardedSignal {
    std::atomic<uint32_t> received;
    std::atomic<uint32_t> handled;
    std::atomic<bool> from_kernel;
    std::atomic<pid_t> sender;
};

// One spawn. The kernel itself stores the pid, before the child runs, so no child goes unrecorded.
struct SpawnProgress {
    pid_t pid;
    std::atomic<bool> has_own_descriptors;  // until then it needs the daemon's to stay as they are
};

// How many children may be on their way to their exec while the daemon makes the next.
inline constexpr size_t most_overlapping_spawns = 5;

enum class JournalState : uint8_t {
    unused,  // nothing has been started, so a new daemon can begin afresh
    first_file,
    second_file,
    lost,  // it could not be written, so a crash cannot be recovered from
};

enum class DaemonWish : uint8_t { none, exit, upgrade };

// All zeros is its initial state, so its pages cost nothing until they are used.
struct SharedState {
    pid_t keeper_pid;
    int notify_socket;  // the keeper's, if supd has a NOTIFY_SOCKET; else 0

    // From the keeper
    std::atomic<uint32_t> reap_sequence;  // odd while it reaps a child; see OrphanList
    std::array<ForwardedSignal, NSIG> signals;
    uint32_t recoveries;
    Exit last_crash;  // of the daemon before this one; its pid is 0 if there was none
    bool is_past_crash_limit;
    bool is_new_binary;  // this keeper was executed by an upgrade, and `snapshot_fd` is that upgrade's
    int upgrade_errno;   // why the new binary could not be executed

    // From one daemon to the next
    siginfo_t reaped;  // waitid() writes straight to this, so a status is never only in the daemon's memory
    std::array<SpawnProgress, most_overlapping_spawns + 1> spawns;  // the last is for all other spawns
    std::atomic<uint8_t> latest_spawn;
    std::atomic<JournalState> journal;
    std::array<int, 2> journal_files;
    std::atomic<uint64_t> actions_taken;
    SharedText<256> crash_message;
    int snapshot_fd;  // from an upgrade, until the first checkpoint after it; else 0

    // From the daemon
    std::atomic<DaemonWish> wish;
    int exit_status;
    std::atomic<int> new_control_socket;   // 0 once the keeper has listened on it
    std::atomic<pid_t> command_pid;        // of COMMAND; 0 if there is none
    std::atomic<int> command_stop_signal;  // 0 once the keeper has stopped with it
    bool has_terminated_strays;

    SharedQueue<Exit, 1024> exits;  // of the keeper's children: orphans, and the workers of earlier daemons
    SharedQueue<SharedText<500>, 4> notifications;  // systemd takes them only from the pid that it started
    SharedText<PATH_MAX> upgrade_program;
};

}  // namespace supd::process
