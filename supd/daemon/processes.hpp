#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "supd/process/families.hpp"
#include "supd/process/signal_reader.hpp"

namespace supd::daemon {

using process::Slot;

// A part of the daemon that starts processes. `key` is whatever it gave to Processes::spawn.
class ProcessOwner {
public:
    // If the family remains, `family_exited` follows once it has been swept or killed.
    virtual void main_exited(uint32_t key, const process::Exit& exit, bool family_remains) = 0;
    virtual void family_exited(uint32_t key) = 0;

protected:
    ~ProcessOwner() = default;
};

struct Started {
    Slot slot = 0;  // names its family until that has exited
    pid_t pid = 0;
};

// Starts every process of supd's, and tells each one's owner of its exit.
class Processes {
public:
    Processes(process::DaemonId daemon_id, std::optional<process::DescriptorLimit> original_limit);

    Result<> start_reaping(loop::Loop& loop, std::function<void(const process::ReceivedSignal&)> on_signal);
    Result<Started> spawn(ProcessOwner& owner, uint32_t key, process::Launch launch);

    // After an upgrade: each owner claims its families, and then they are restored.
    void claim(Slot slot, ProcessOwner& owner, uint32_t key);
    void restore(const process::SavedFamilies& saved);
    process::SavedFamilies save_except(const ProcessOwner& left_out) const;
    void reap() { reader_->reap(); }

    process::Spawner spawner;
    process::Families families;

private:
    struct Claim {
        ProcessOwner* owner = nullptr;
        uint32_t key = 0;
    };

    struct Main {
        pid_t pid = 0;
        Slot slot = 0;
    };

    Claim release(Slot slot);
    std::vector<Main>::iterator find_main(pid_t pid);
    bool is_main(pid_t pid);
    void reaped(const process::Exit& exit);

    std::vector<Claim> claims_;  // by slot
    std::vector<Slot> free_slots_;
    std::vector<Main> mains_;  // sorted by pid: a fifth of a hash table's memory, and new pids go at the end
    std::unique_ptr<process::SignalReader> reader_;
};

}  // namespace supd::daemon
