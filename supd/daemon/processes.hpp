#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "journal_files.hpp"
#include "limit_monitor.hpp"
#include "settings.hpp"
#include "supd/process/families.hpp"
#include "supd/process/oom_counter.hpp"
#include "supd/process/reaper.hpp"

namespace supd::daemon {

// A part of the daemon that starts processes. `key` is whatever it gave to Processes::spawn.
class ProcessOwner {
public:
    // Only for a process that `is_executing` after its spawn.
    virtual void executed(uint32_t /*key*/, pid_t /*pid*/) {}
    // The process has exited without running its program, and `main_exited` does not follow.
    virtual void exec_failed(uint32_t key, const Error& error) = 0;
    // If the family remains, `family_exited` follows once it has been swept or killed.
    virtual void main_exited(uint32_t key, const process::Exit& exit, bool family_remains) = 0;
    virtual void family_exited(uint32_t key) = 0;
    // Only for a family that supd measures. It is called again for as long as that is so.
    virtual void memory_exceeded(uint32_t /*key*/, uint64_t /*bytes*/) {}

protected:
    ~ProcessOwner() = default;
};

// Starts every process of supd's, and tells each one's owner of its exit.
class Processes {
public:
    Processes(loop::Loop& loop, process::SharedState& shared, JournalFiles& journal, logs::Logs& logs,
              const Settings& settings);

    Result<> start_reaping(std::function<void(const process::ReceivedSignal&)> on_signal,
                           loop::Callback keeper_died, loop::Callback before_other_work);
    void reap() { reaper_->reap(); }

    // `record` tells the journal whose process this is. The family gets the limits of `worker`.
    Result<Started> spawn(ProcessOwner& owner, uint32_t key, process::Launch launch, record::Spawning record,
                          const spec::Child* worker = nullptr);
    // A launch that `may_overlap` needs room, and `is_executing` until it has been waited for. Wait for them
    // all before anything but another spawn is done.
    bool has_room_to_overlap() const;
    // Waits a moment for the exec of the oldest such spawn. Returns false if there is none.
    bool wait_for_oldest_spawn();
    // Call it once, from `main_exited`.
    engine::OomKill take_oom_kill(Slot slot, const process::Exit& exit);
    // On a slow file system, a process can take any time to enter its directory and execute its program.
    bool is_executing(Slot slot) const { return executing_.contains(slot); }
    void check_execution(Slot slot);
    bool has_unreported_exit(Slot slot) const;
    // Kills a process that `is_executing`, and returns whether it was. Its owner gets `exec_failed`.
    bool cancel_execution(Slot slot);

    // The family's main process has exited, and this member takes its place.
    void replace_main(Slot slot, pid_t pid, uint64_t start_time);

    // After an upgrade or a crash: each owner claims its families, and then they are restored.
    void claim(Slot slot, ProcessOwner& owner, uint32_t key);
    void restore(const process::SavedFamilies& saved);
    // For a process that the last daemon had not seen execute its program. Returns `is_executing`.
    bool resume_execution(Slot slot);

    process::Spawner spawner;
    process::Families families;
    LimitMonitor limits;

private:
    struct Claim {
        uint32_t owner = 0;  // its index in `owners_`, which is 0 for none
        uint32_t key = 0;
    };

    struct Execution {
        pid_t pid = 0;
        std::optional<process::Child> child;  // none if an earlier daemon has spawned it
        bool is_cancelled = false;

        std::optional<Result<>> outcome() const;
        Result<> outcome_after(const process::Exit& exit) const;
    };

    ProcessOwner& owner_of(const Claim& claim) const { return *owners_[claim.owner]; }
    void release(Slot slot);
    void watch_executions();
    void poll_executions();
    void reaped(const process::Exit& exit);
    void family_exited(Slot slot);
    void carry_on_without_keeper();
    void poll_lost_children();
    void watch_successor(Slot slot);
    void poll_successors();

    loop::Loop& loop_;
    process::SharedState& shared_;
    JournalFiles& journal_;
    std::vector<ProcessOwner*> owners_{nullptr};
    std::vector<Claim> claims_;  // by slot
    std::vector<Slot> free_slots_;
    std::map<Slot, Execution> executing_;
    std::vector<Slot> overlapping_;  // oldest first
    uint8_t next_progress_ = 0;      // the entry of SharedState::spawns for the next of those
    loop::Timer execution_timer_;
    Duration execution_interval_{};
    std::unique_ptr<process::Reaper> reaper_;
    process::OomCounter oom_counter_;
    std::map<Slot, uint64_t> claimed_oom_kills_;  // of families whose main process has exited

    // Main processes that belonged to a keeper that has died. No signal tells of their exits.
    std::vector<pid_t> lost_children_;
    loop::Timer lost_children_timer_;
    Time next_zombie_check_{};

    // Families whose main process has taken over, and is another member's child.
    std::set<Slot> successors_;
    loop::Timer successors_timer_;
};

}  // namespace supd::daemon
