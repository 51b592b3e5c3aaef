#include "supd/process/families.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <map>

#include "cgroups.hpp"
#include "own_children.hpp"
#include "proc.hpp"
#include "supd/base/signals.hpp"

namespace supd::process {

struct Family {
    pid_t main = 0;
    FamilyStage stage = FamilyStage::unused;

    bool has_main() const { return stage == FamilyStage::running || stage == FamilyStage::killing_main; }
};

// What a family needs only while it is being ended.
struct Sweep {
    bool begun = false;
    // Pid to start time; 0 for an unreaped orphan, whose pid cannot be reused.
    std::map<pid_t, uint64_t> signalled;
};

namespace {

using OrphansBySlot = std::map<Slot, std::vector<pid_t>>;

// An unreaped child of ours in the group also keeps the group's number from being reused.
bool has_child_in_group(pid_t group) {
    siginfo_t info{};
    return ::waitid(P_PGID, static_cast<id_t>(group), &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

struct Families::State {
    Spawner& spawner;
    DaemonId daemon_id;
    Handlers handlers;
    std::vector<Family> families;
    std::map<Slot, Sweep> sweeps;
    std::map<pid_t, std::optional<Slot>> owners;  // of unreaped orphans
    OwnChildren children;
    std::unique_ptr<Cgroups> cgroups;

    std::optional<DescendantSearch> search_method() { return children.search_method(daemon_id.pid); }
    Family at(Slot slot) const { return slot < families.size() ? families[slot] : Family{}; }

    void assign_slot(Slot slot, Family family) {
        if (slot >= families.size()) families.resize(slot + 1);
        families[slot] = family;
    }

    void free_slot(Slot slot) {
        families[slot] = {};
        sweeps.erase(slot);
    }

    std::optional<Slot> slot_of_unreaped_main(pid_t pid) const {
        const auto matches = [pid](const Family& family) { return family.main == pid && family.has_main(); };
        const auto found = std::find_if(families.begin(), families.end(), matches);
        if (found == families.end()) return std::nullopt;
        return static_cast<Slot>(found - families.begin());
    }

    std::optional<Slot> slot_of_main(pid_t pid) const {
        for (const auto& entry : sweeps) {
            // If the pid of a reaped main process is in use, an unrelated process has it by now.
            if (families[entry.first].main == pid && ::getsid(pid) < 0) return entry.first;
        }
        return slot_of_unreaped_main(pid);
    }

    std::optional<Slot> if_in_use(std::optional<Slot> slot) const {
        return slot && at(*slot).stage != FamilyStage::unused ? slot : std::nullopt;
    }

    std::optional<Slot> slot_of_tag(const std::optional<FamilyTag>& tag) const {
        if (!tag) return std::nullopt;
        // A tag with another DaemonId may come from a supd that ran as one of our workers.
        return tag->daemon_id == daemon_id ? if_in_use(tag->slot) : slot_of_main(tag->daemon_id.pid);
    }

    std::optional<Slot> slot_that_signalled(pid_t pid) const {
        for (const auto& [slot, sweep] : sweeps) {
            const auto seen = sweep.signalled.find(pid);
            if (seen != sweep.signalled.end() && is_alive({pid, seen->second})) return slot;
        }
        return std::nullopt;
    }

    // Tries each kind of evidence in turn, and caches the answer until the orphan is reaped.
    std::optional<Slot> owner_of(pid_t orphan) {
        if (const auto known = owners.find(orphan); known != owners.end()) return known->second;
        errno = 0;
        std::optional<Slot> slot = cgroups ? if_in_use(cgroups->slot_of(orphan)) : std::nullopt;
        if (!slot) slot = slot_of_main(::getsid(orphan));
        if (!slot) slot = slot_of_tag(tag_in_limits(orphan));
        if (!slot) slot = slot_that_signalled(orphan);
        if (!slot) slot = slot_of_tag(tag_in_environment(orphan));
        // Do not cache "no owner" if /proc could not be read for lack of a descriptor.
        if (slot || !Error{{}, errno}.is_shortage()) owners.emplace(orphan, slot);
        return slot;
    }

    bool is_new_orphan(pid_t child) const {
        return !owners.contains(child) && !(handlers.is_main && handlers.is_main(child)) &&
               !slot_of_unreaped_main(child);
    }

    // Lists the living orphans of each family. One that is dead already is reaped, so that it does not count
    // as left behind. It may have forked since the list was read, so the list is then read again. The last
    // pass reaps nothing, and counts the dead too.
    OrphansBySlot find_orphans() {
        constexpr int max_passes = 3;
        for (int pass = 1;; ++pass) {
            OrphansBySlot found;
            bool reaped = false;
            for (const pid_t child : children.list(daemon_id.pid)) {
                if (is_new_orphan(child)) {
                    if (pass != max_passes && ::waitpid(child, nullptr, WNOHANG) == child) {
                        reaped = true;
                        continue;
                    }
                } else if (!owners.contains(child)) {
                    continue;
                }
                if (const std::optional<Slot> slot = owner_of(child)) found[*slot].push_back(child);
            }
            if (!reaped) return found;
        }
    }

    // The family's unreaped orphans, as last seen by `find_orphans`.
    std::vector<pid_t> known_orphans(Slot slot) const {
        std::vector<pid_t> orphans;
        for (const auto& [pid, owner] : owners) {
            if (owner == slot) orphans.push_back(pid);
        }
        return orphans;
    }

    // Returns whether the orphan still needs the signal. It may have had it as a descendant, before supd
    // adopted it.
    static bool record_orphan(Sweep& sweep, pid_t orphan) {
        const auto [entry, is_new] = sweep.signalled.emplace(orphan, 0);
        const uint64_t started = std::exchange(entry->second, 0);
        return is_new || (started != 0 && !is_alive({orphan, started}));
    }

    // `roots` are unreaped children of supd, so their pids cannot have been reused.
    void signal_family(Slot slot, const std::vector<pid_t>& roots) {
        Sweep& sweep = sweeps[slot];
        const bool killing = families[slot].stage != FamilyStage::sweeping;
        const int signal = killing ? SIGKILL : SIGTERM;
        const auto send = [&](pid_t target) {
            if (::kill(target, signal) == 0 && !killing) ::kill(target, SIGCONT);
        };
        const bool first = !std::exchange(sweep.begun, true);
        const std::optional<DescendantSearch> method = search_method();
        if (!method) {
            const pid_t group = families[slot].main;
            if ((first || killing) && has_child_in_group(group)) send(-group);
            return;
        }
        std::vector<pid_t> to_signal;
        for (const pid_t root : roots) {
            if (record_orphan(sweep, root) || first) to_signal.push_back(root);
        }
        // List the descendants before sending any signal, so that a process started to clean up is not
        // signalled.
        const auto descendants =
            first || killing ? with_descendants(to_signal, *method) : std::vector<Process>{};
        for (const pid_t root : killing ? roots : to_signal) send(root);
        for (const Process& process : descendants) {
            if (process.parent == daemon_id.pid) continue;
            sweep.signalled[process.pid] = process.started;
            send_signals(process, {signal, SIGCONT});
        }
    }
};

Families::Families(Spawner& spawner, DaemonId daemon_id, Handlers handlers)
    : state_(new State{spawner, daemon_id, std::move(handlers)}) {}

Families::~Families() = default;

Result<> Families::use_cgroups(spec::CgroupUse use) {
    if (use == spec::CgroupUse::off) return {};
    auto cgroups = Cgroups::create(state_->daemon_id);
    if (cgroups) {
        state_->cgroups = std::move(*cgroups);
    } else if (use == spec::CgroupUse::required) {
        return failure(R"(cgroup = "required", but {}; give supd a cgroup of its own (systemd's )"
                       R"(Delegate=yes, or a container's writable cgroup), or set cgroup = "auto")",
                       cgroups.error().message);
    }
    return {};
}

Result<pid_t> Families::spawn(Slot slot, Launch launch) {
    State& state = *state_;
    if (slot >= slot_count) return Error{fmt::format("cannot run more than {} at once", slot_count), EAGAIN};
    if (state.at(slot).stage != FamilyStage::unused) return Error{"its last run has not ended", EBUSY};
    state.search_method();  // opens the list of children now, before descriptors can run out
    launch.tag = FamilyTag{state.daemon_id, slot}.encode();
    launch.set_env(tag_variable, std::to_string(launch.tag));
    const Result<UniqueFd> procs = state.cgroups ? state.cgroups->open_procs_file(slot) : Result<UniqueFd>{};
    if (!procs) return procs.error();
    launch.cgroup_procs = procs->get();
    Result<pid_t> pid = state.spawner.spawn(launch);
    if (pid) state.assign_slot(slot, {*pid, FamilyStage::running});
    return pid;
}

Result<> Families::signal_main(Slot slot, int signal) {
    const Family family = state_->at(slot);
    if (!family.has_main() || ::kill(family.main, signal) == 0) return {};
    const int cause = errno;
    const std::string name = signal_name(signal);
    errno = cause;
    return errno_error("cannot send {} to pid {}", name, family.main);
}

size_t Families::main_reaped(Slot slot) {
    State& state = *state_;
    if (!state.at(slot).has_main()) return 0;
    Family& family = state.families[slot];
    const bool killing_main = family.stage == FamilyStage::killing_main;
    family.stage = killing_main ? FamilyStage::killing : FamilyStage::main_exited;
    state.sweeps[slot].signalled.erase(family.main);
    const std::vector<pid_t> orphans =
        state.search_method() ? state.find_orphans()[slot] : std::vector<pid_t>{};
    const size_t left = state.search_method() ? orphans.size() : size_t{has_child_in_group(family.main)};
    if (left == 0) {
        state.free_slot(slot);
    } else if (killing_main) {
        state.signal_family(slot, orphans);
    }
    return left;
}

void Families::other_reaped(pid_t pid) {
    const auto known = state_->owners.extract(pid);
    if (!known || !known.mapped()) return;
    const auto sweep = state_->sweeps.find(*known.mapped());
    if (sweep != state_->sweeps.end()) sweep->second.signalled.erase(pid);
}

// The last member of a family to exit has no parent in the family, so it is supd's child. Checking after each
// batch of exits therefore finds every family that has emptied.
void Families::batch_ended() {
    State& state = *state_;
    if (state.sweeps.empty()) return;
    OrphansBySlot orphans = state.search_method() ? state.find_orphans() : OrphansBySlot{};
    std::vector<Slot> family_exited;
    for (const auto& entry : state.sweeps) {
        const Slot slot = entry.first;
        const Family family = state.families[slot];
        if (family.has_main()) continue;
        if (state.search_method() ? !orphans.contains(slot) : !has_child_in_group(family.main)) {
            family_exited.push_back(slot);
        } else if (family.stage != FamilyStage::main_exited) {
            state.signal_family(slot, orphans[slot]);
        }
    }
    for (const Slot slot : family_exited) {
        state.free_slot(slot);
        state.handlers.family_exited(slot);
    }
}

void Families::sweep(Slot slot, bool only_orphans) {
    if (state_->at(slot).stage != FamilyStage::main_exited) return;
    state_->families[slot].stage = FamilyStage::sweeping;
    // Only the first round of a sweep looks for descendants.
    if (only_orphans && state_->search_method()) state_->sweeps[slot].begun = true;
    state_->signal_family(slot, state_->known_orphans(slot));
}

void Families::kill(Slot slot) {
    State& state = *state_;
    const Family family = state.at(slot);
    if (family.stage == FamilyStage::unused) return;
    state.families[slot].stage = family.has_main() ? FamilyStage::killing_main : FamilyStage::killing;
    state.sweeps[slot].begun = false;
    if (state.search_method()) state.find_orphans();
    std::vector<pid_t> roots = state.known_orphans(slot);
    if (family.has_main()) roots.push_back(family.main);
    if (state.cgroups) state.cgroups->kill(slot);
    state.signal_family(slot, roots);
    if (family.has_main() && !state.search_method())
        ::kill(family.main, SIGKILL);  // it may have left its group
}

std::optional<Slot> Families::family_of(pid_t pid) {
    State& state = *state_;
    if (pid <= 0) return std::nullopt;
    // A session can be inherited but never joined, so a process in a main process's session is its
    // descendant.
    if (const std::optional<Slot> slot = state.slot_of_main(::getsid(pid))) return slot;
    if (!state.search_method()) return state.slot_of_main(::getpgid(pid));
    std::optional<Process> process = find_process(pid);
    while (process && process->parent != state.daemon_id.pid) {
        std::optional<Process> parent = find_process(process->parent);
        if (parent && parent->started > process->started) return std::nullopt;  // a reused pid
        process = parent;
    }
    if (!process) return std::nullopt;
    const std::optional<Slot> slot = state.slot_of_unreaped_main(process->pid);
    return slot ? slot : state.owner_of(process->pid);
}

SavedFamilies Families::save() const {
    SavedFamilies saved;
    for (Slot slot = 0; slot < state_->families.size(); ++slot) {
        const Family family = state_->families[slot];
        if (family.stage == FamilyStage::unused) continue;
        saved.families.push_back({slot, family.main, family.stage});
    }
    if (state_->cgroups) saved.cgroup = state_->cgroups->directory();
    return saved;
}

void Families::restore(const SavedFamilies& saved) {
    State& state = *state_;
    for (const SavedFamily& each : saved.families) {
        const auto stage = each.stage;
        if (each.slot >= slot_count || each.main <= 1 || stage == FamilyStage::unused) continue;
        state.assign_slot(each.slot, {each.main, stage});
        if (stage != FamilyStage::running) state.sweeps.try_emplace(each.slot);
    }
    if (!saved.cgroup.empty()) state.cgroups = std::make_unique<Cgroups>(saved.cgroup);
    if (state.search_method() && !state.sweeps.empty()) state.find_orphans();
}

}  // namespace supd::process
