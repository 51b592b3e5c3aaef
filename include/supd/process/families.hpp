#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "supd/process/family_limits.hpp"
#include "supd/process/family_tag.hpp"
#include "supd/process/spawn.hpp"
#include "supd/spec/tree.hpp"

namespace supd::process {

SUPD_ENUM(FamilyStage, unused, running,
          killing_main,  // KILL was sent, and the main process is not yet reaped
          main_exited,   // the main process is reaped, and other members remain
          sweeping, killing);

struct SavedFamily {
    Slot slot = 0;
    pid_t main = 0;
    FamilyStage stage = FamilyStage::unused;
    std::optional<uint64_t> start_time;  // of a main process that may be another member's child
};

struct SavedFamilies {
    std::vector<SavedFamily> families;
    std::string cgroup;  // supd's cgroup directory, if it uses cgroups
};

// Tracks families. A family is a main process and all its descendants, as docs/containment.md describes.
// The calls for one run are:
//
//   start -> reaped -> no members remain: the run is over, and the slot is free
//                   -> some do: sweep, perhaps kill -> `family_exited`, and the slot is free
//                               or replace_main, and the run goes on
//
// Pass every exit to `reaped`, and call `batch_ended` after each batch of them.
class Families {
public:
    struct MainExit {
        Slot slot = 0;
        bool family_remains = false;
    };

    // Orphans fall to `daemon_id.pid`. If that is a keeper, `reap_sequence` is its. `family_exited` is only
    // ever called from `batch_ended`. Makes no system call.
    Families(Spawner& spawner, DaemonId daemon_id, const std::atomic<uint32_t>* reap_sequence,
             std::function<void(Slot)> family_exited);
    ~Families();  // removes our cgroups

    // Call after `kill_leftovers` and before the first `start`, but not after `restore`. Only `required` can
    // fail.
    Result<> use_cgroups(spec::CgroupUse use);

    // Tells which family's output is the pipe with a given inode. That is evidence about an orphan too.
    void use_output_pipes(std::function<std::optional<Slot>(ino_t)> slot_of_pipe);

    // A limit can be given to `start` once this has succeeded for its controller. The error includes the
    // cure.
    Result<> enable(Controller controller);

    // If the child is known to have failed already, this is its error, and the slot stays free.
    Result<Child> start(Slot slot, Launch launch, const FamilyLimits& limits = {});
    // For a child that turns out to have failed after `start`. Its exit then belongs to no family.
    void abandon(Slot slot);
    // These two answer for a family that has a cgroup with limits, until `release`. The first gives a part of
    // that cgroup's path.
    std::string limited_cgroup(Slot slot) const;
    std::optional<OomEvents> oom_events(Slot slot) const;
    void release(Slot slot);

    pid_t main_of(Slot slot) const;
    bool has_main(Slot slot) const;  // until `reaped` has been told of its exit
    std::vector<pid_t> unreaped_mains() const;

    // Does nothing once the main process has been reaped.
    Result<> signal_main(Slot slot, int signal);

    // Sends the signal, then CONT, to every process, and a later sweep passes over those. With 0 it only
    // notes that they have had one. Does nothing once the main process has been reaped, or after `kill`.
    void signal_all(Slot slot, int signal);

    // In clock ticks since the boot. Nothing unless it is a living member, and nothing without /proc.
    std::optional<uint64_t> start_time_of_member(Slot slot, pid_t pid);
    // After `reaped`, in place of a sweep.
    void replace_main(Slot slot, pid_t pid, uint64_t start_time);
    // No exit is reported for a main process whose parent is another member. Pass it to `reaped` once it is
    // gone.
    enum class MainStatus : uint8_t { will_be_reaped, child_of_member, gone };
    MainStatus check_main(Slot slot);

    // Optional before an exit is reaped, while the zombie still shows its cgroup.
    void look_for_orphans();
    // Gives a function that lists the living members, on any thread. It knows only the orphans that have been
    // found by now.
    std::function<std::vector<pid_t>()> member_finder(Slot slot);
    bool can_list_members();

    // Nothing if `pid` was not a main process.
    std::optional<MainExit> reaped(pid_t pid);
    // Optional: every exit of this batch has happened already, so one look for orphans will do for them all.
    void batch_began();
    void batch_ended();

    // The keeper has died, and orphans fall to this process from now on.
    void adopt_orphans();

    // Sends TERM, then CONT, once to each process. Call it after `reaped`. Does nothing after `kill`.
    // With `only_orphans`, a process gets them only once its parent has exited.
    void sweep(Slot slot, bool only_orphans = false);
    // Sends KILL to the main process and to every member, including those found later. Works at any stage.
    void kill(Slot slot);

    // Only a descendant of supd can be a member, so an unrelated process cannot forge its way in. Returns
    // nothing for a pid that has been reaped.
    std::optional<Slot> family_of(pid_t pid);
    bool contains(Slot slot, pid_t pid) { return family_of(pid) == slot; }

    SavedFamilies save() const;
    // What is left of a family that is `sweeping` counts as signalled, unless `sweep` is called for it.
    void restore(const SavedFamilies& saved);

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace supd::process
