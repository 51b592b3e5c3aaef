#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/process/family_limits.hpp"
#include "supd/process/family_tag.hpp"

namespace supd::process {

// The cgroups that supd makes below its own:
//
//   supd-ID/SLOT           a family with no limit. It has no controller, and is kept for the slot's next run.
//   supd-limited-ID/SLOT   a family with limits. It is new for each run, so its counters are that run's.
//   supd.leaf              supd itself, once a controller is needed
//
// A runtime such as Java's sizes itself by the limits in its own cgroup, and does not look above that. So if
// supd's cgroup has limits, every family is a limited one, with a copy of them.
class Cgroups {
public:
    // Fails, saying why, unless supd's cgroup has been delegated to it.
    static Result<std::unique_ptr<Cgroups>> create(const DaemonId& daemon_id);

    explicit Cgroups(std::string directory);
    Cgroups(const Cgroups&) = delete;
    Cgroups& operator=(const Cgroups&) = delete;
    ~Cgroups();

    const std::string& directory() const { return directory_; }

    // Fails if supd's cgroup has limits that the families' cgroups would hide.
    Result<> pass_on_own_limits();
    Result<> enable(Controller controller);

    // Opens the slot's cgroup.procs, creating the cgroup if needed. The child joins by writing to it. Each
    // limit's controller must have been enabled.
    Result<UniqueFd> open_procs_file(Slot slot, const FamilyLimits& limits, std::optional<int> nice);
    std::optional<Slot> slot_of(std::string_view cgroup_path) const;
    void kill(Slot slot) const;
    void release(Slot slot);

    const std::set<Slot>& limited_slots() const { return limited_slots_; }
    // A part of the path of a limited family's cgroup, which no other cgroup has. It ends with a slash.
    std::string limited_name(Slot slot) const;
    std::optional<OomEvents> oom_events(Slot slot) const;

private:
    std::string group_of(Slot slot) const;
    Result<> make_limited_group(Slot slot, const FamilyLimits& limits, std::optional<int> nice);

    std::string directory_;
    std::string own_;
    std::string limited_directory_;
    std::set<Slot> limited_slots_;
    std::set<Controller> enabled_;
    bool passes_on_limits_ = false;
};

}  // namespace supd::process
