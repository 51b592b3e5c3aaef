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

enum class FamilyStage : uint8_t {
    unused,
    running,
    killing_main,  // KILL was sent, and the main process is not yet reaped
    main_exited,   // the main process is reaped, and left something
    sweeping,
    killing,
};

struct SavedFamily {
    Slot slot = 0;
    pid_t main = 0;
    uint8_t stage = 0;  // a FamilyStage
};

struct SavedFamilies {
    std::vector<SavedFamily> families;
    std::string cgroup;  // our directory, if any
};

// A main process and all that descends from it, as docs/containment.md describes. One run goes:
//
//   spawn -> main_reaped -> 0: over, and the slot is free
//                        -> more: sweep, perhaps kill -> `emptied`, and the slot is free
//
// From the SignalReader, pass each exit to `main_reaped` or `other_reaped`, and call `batch_ended`.
class Families {
public:
    struct Handlers {
        std::function<void(Slot)> emptied;  // only ever called from `batch_ended`; it may spawn
        // Whether this is an unreaped main process. It spares a search when the first thread has spawned.
        std::function<bool(pid_t)> is_main;
    };

    // Makes no system call.
    Families(Spawner& spawner, DaemonId daemon_id, Handlers handlers);
    ~Families();  // removes our cgroups

    // Before the first `spawn`, after `clear_leftovers`, and not after `restore`. Only `required` can fail.
    Result<> use_cgroups(spec::CgroupUse use);
    bool has_cgroups() const;

    Result<pid_t> spawn(Slot slot, Launch launch);

    // Does nothing once the main process has been reaped.
    Result<> signal_main(Slot slot, int signal);

    // How many living orphans it left, not counting their own descendants.
    size_t main_reaped(Slot slot);
    void other_reaped(pid_t pid);
    void batch_ended();

    // After `main_reaped`: TERM, then CONT, once to each process. Does nothing after `kill`.
    void sweep(Slot slot);
    // At any stage: KILL to the main process and all the rest, now and as they are found.
    void kill(Slot slot);
    // Frees the slot without `emptied`, for a family that KILL does not end. What is left is nobody's.
    void abandon(Slot slot);

    // Goes by descent from supd, so a stranger cannot pass for a member. Knows nothing of a reaped pid.
    std::optional<Slot> family_of(pid_t pid);
    bool contains(Slot slot, pid_t pid) { return family_of(pid) == slot; }

    SavedFamilies save() const;
    void restore(const SavedFamilies& saved);  // a sweep under way sends its signal once more

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace supd::process
