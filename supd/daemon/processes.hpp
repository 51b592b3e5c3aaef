#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "supd/process/families.hpp"
#include "supd/process/signal_reader.hpp"

namespace supd::daemon {

using process::Slot;

// Workers have the even slots, COMMAND the first odd one, and errands the other odd ones.
inline constexpr Slot command_slot = 1;
inline constexpr Slot first_errand_slot = 3;
constexpr Slot worker_slot(uint32_t node) { return 2 * node; }
constexpr uint32_t node_in(Slot slot) { return slot / 2; }
constexpr bool is_errand_slot(Slot slot) { return slot % 2 == 1 && slot != command_slot; }

// Starts every process of supd's, and tells each one's owner of its end.
class Processes {
public:
    struct Owner {
        // If the family remains, `emptied` follows once it has been swept or killed.
        std::function<void(Slot, const process::Exit&, bool family_remains)> exited;
        std::function<void(Slot)> emptied;
    };

    Processes(process::DaemonId daemon_id, std::optional<process::DescriptorLimit> original_limit);

    Result<> listen(loop::Loop& loop, std::function<void(const process::ReceivedSignal&)> signal);
    Result<pid_t> spawn(Slot slot, process::Launch launch);

    // Errands are left out.
    process::SavedFamilies save() const;
    void restore(const process::SavedFamilies& saved);
    void reap() { reader_->reap(); }

    Owner workers;
    Owner errands;
    Owner command;
    process::Spawner spawner;
    process::Families families;

private:
    struct Main {
        pid_t pid = 0;
        Slot slot = 0;
    };

    Owner& owner_of(Slot slot);
    std::vector<Main>::iterator place_of(pid_t pid);
    bool is_main(pid_t pid);
    void reaped(const process::Exit& exit);

    std::vector<Main> mains_;  // sorted by pid: a fifth of a hash table's memory, and new pids go at the end
    std::unique_ptr<process::SignalReader> reader_;
};

}  // namespace supd::daemon
