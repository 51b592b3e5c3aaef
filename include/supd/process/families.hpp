#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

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
};

struct SavedFamilies {
    std::vector<SavedFamily> families;
    std::string cgroup;  // supd's cgroup directory, if it uses cgroups
};

// Tracks families. A family is a main process and all its descendants, as docs/containment.md describes.
// The calls for one run are:
//
//   spawn -> main_reaped -> returns 0: the run is over, and the slot is free
//                        -> returns more: sweep, perhaps kill -> `family_exited`, and the slot is free
//
// Pass each exit from the SignalReader to `main_reaped` or `other_reaped`, and then call `batch_ended`.
class Families {
public:
    struct Handlers {
        std::function<void(Slot)> family_exited;  // only ever called from `batch_ended`; it may spawn
        // Whether `pid` is an unreaped main process. This saves a search when the first thread is the one
        // that spawns.
        std::function<bool(pid_t)> is_main;
    };

    // Makes no system call.
    Families(Spawner& spawner, DaemonId daemon_id, Handlers handlers);
    ~Families();  // removes our cgroups

    // Call after `kill_leftovers` and before the first `spawn`, but not after `restore`. Only `required` can
    // fail.
    Result<> use_cgroups(spec::CgroupUse use);

    Result<pid_t> spawn(Slot slot, Launch launch);

    // Does nothing once the main process has been reaped.
    Result<> signal_main(Slot slot, int signal);

    // Returns how many living orphans the main process left, not counting their own descendants.
    size_t main_reaped(Slot slot);
    void other_reaped(pid_t pid);
    void batch_ended();

    // Sends TERM, then CONT, once to each process. Call it after `main_reaped`. Does nothing after `kill`.
    // With `only_orphans`, a process gets them only once its parent has exited.
    void sweep(Slot slot, bool only_orphans = false);
    // Sends KILL to the main process and to every member, including those found later. Works at any stage.
    void kill(Slot slot);

    // Only a descendant of supd can be a member, so an unrelated process cannot forge its way in. Returns
    // nothing for a pid that has been reaped.
    std::optional<Slot> family_of(pid_t pid);
    bool contains(Slot slot, pid_t pid) { return family_of(pid) == slot; }

    SavedFamilies save() const;
    void restore(const SavedFamilies& saved);  // a sweep under way sends its signal once more

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace supd::process
