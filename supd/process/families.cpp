#include "supd/process/families.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "directories.hpp"
#include "families_state.hpp"
#include "supd/base/signals.hpp"

namespace supd::process {
namespace {

std::string with_cure(const Error& error) {
    return error.message +
           "; give supd a cgroup v2 of its own, with controllers "
           "(systemd's Delegate=yes, or a container's writable cgroup)";
}

}  // namespace

Families::Families(Spawner& spawner, DaemonId daemon_id, const std::atomic<uint32_t>* reap_sequence,
                   std::function<void(Slot)> family_exited)
    : state_(new State{spawner, daemon_id, {daemon_id.pid, reap_sequence}, std::move(family_exited)}) {}

Families::~Families() = default;

Result<> Families::use_cgroups(spec::CgroupUse use) {
    if (use == spec::CgroupUse::off) {
        state_->why_no_cgroups = R"([daemon] has cgroup = "off"; remove that)";
        return {};
    }
    auto cgroups = Cgroups::create(state_->daemon_id);
    // It is better to do without than to hide the limits, since other evidence finds nearly every orphan.
    const Result<> usable = cgroups ? (*cgroups)->pass_on_own_limits() : cgroups.error();
    if (!usable) state_->why_no_cgroups = with_cure(usable.error());
    if (usable || (cgroups && use == spec::CgroupUse::required)) {
        state_->cgroups = std::move(*cgroups);
    } else if (use == spec::CgroupUse::required) {
        return failure(R"(cgroup = "required", but {}; give supd a cgroup of its own (systemd's )"
                       R"(Delegate=yes, or a container's writable cgroup), or set cgroup = "auto")",
                       cgroups.error().message);
    }
    return {};
}

void Families::use_output_pipes(std::function<std::optional<Slot>(ino_t)> slot_of_pipe) {
    state_->slot_of_pipe = std::move(slot_of_pipe);
}

Result<> Families::enable(Controller controller) {
    if (!state_->cgroups) return Error{state_->why_no_cgroups};
    const Result<> enabled = state_->cgroups->enable(controller);
    if (enabled) return {};
    if (const Result<> offered = check_machine_has(controller); !offered)
        return failure("{}; it needs a machine that has that controller in cgroup v2",
                       offered.error().message);
    return Error{with_cure(enabled.error())};
}

Result<Child> Families::start(Slot slot, Launch launch, const FamilyLimits& limits) {
    State& state = *state_;
    if (slot >= daemon_slot)
        return Error{fmt::format("cannot run more than {} at once", daemon_slot), EAGAIN};
    if (state.at(slot).stage != FamilyStage::unused) return Error{"its last run has not ended", EBUSY};
    state.search_method();  // opens the list of children now, before descriptors can run out
    launch.tag = FamilyTag{state.daemon_id, slot}.encode();
    launch.set_env(tag_variable, std::to_string(launch.tag));
    const Result<UniqueFd> procs =
        state.cgroups ? state.cgroups->open_procs_file(slot, limits, launch.nice) : Result<UniqueFd>{};
    if (!procs) return procs.error();
    launch.cgroup_procs = procs->get();
    Result<Child> child = state.spawner.start(std::move(launch));
    if (!child) return child;
    if (const auto outcome = child->outcome(); outcome && !*outcome) return outcome->error();
    state.assign_slot(slot, {child->pid(), FamilyStage::running});
    return child;
}

void Families::abandon(Slot slot) {
    state_->mains.erase(state_->find_main(main_of(slot)));
    state_->free_slot(slot);
}

std::string Families::limited_cgroup(Slot slot) const {
    const Cgroups* cgroups = state_->cgroups.get();
    return cgroups != nullptr && cgroups->limited_slots().contains(slot) ? cgroups->limited_name(slot) : "";
}

std::optional<OomEvents> Families::oom_events(Slot slot) const {
    return state_->cgroups ? state_->cgroups->oom_events(slot) : std::nullopt;
}

void Families::release(Slot slot) {
    if (state_->cgroups) state_->cgroups->release(slot);
}

void Families::look_for_orphans() { state_->update_orphans(); }

bool Families::can_list_members() { return state_->search_method().has_value(); }

std::function<std::vector<pid_t>()> Families::member_finder(Slot slot) {
    return [roots = state_->roots_of(slot), method = state_->search_method()] {
        std::vector<pid_t> pids;
        for (const Process& each : method ? with_descendants(roots, *method) : std::vector<Process>{})
            pids.push_back(each.pid);
        return pids;
    };
}

pid_t Families::main_of(Slot slot) const { return state_->at(slot).main; }

bool Families::has_main(Slot slot) const { return state_->at(slot).has_main(); }

std::vector<pid_t> Families::unreaped_mains() const {
    std::vector<pid_t> pids(state_->mains.size());
    std::ranges::transform(state_->mains, pids.begin(), &Main::pid);
    return pids;
}

Result<> Families::signal_main(Slot slot, int signal) {
    const Family family = state_->at(slot);
    if (!state_->can_signal_main(slot) || ::kill(family.main, signal) == 0) return {};
    const int cause = errno;
    const std::string name = signal_name(signal);
    errno = cause;
    return errno_error("cannot send {} to pid {}", name, family.main);
}

void Families::signal_all(Slot slot, int signal) {
    State& state = *state_;
    if (state.at(slot).stage != FamilyStage::running) return;
    const std::optional<DescendantSearch> method = state.search_method();
    const pid_t main = state.at(slot).main;
    const pid_t group = state.can_signal_main(slot) ? ::getpgid(main) : -1;
    state.update_orphans();
    const std::vector<pid_t> roots = state.roots_of(slot);
    const std::vector<Process> members = method ? with_descendants(roots, *method) : std::vector<Process>{};
    // A signal to the group also reaches a process that has been forked since the list was made.
    const bool has_own_group = group > 1 && group != ::getpgrp();
    if (has_own_group && signal != 0 && ::kill(-group, signal) == 0) ::kill(-group, SIGCONT);
    Sweep& sweep = state.sweeps[slot];
    sweep.begun = true;
    for (const Process& member : members) {
        sweep.signalled[member.pid] = member.started;
        if (member.pid != main) state.signalled_by[member.pid] = slot;
        if (signal != 0 && !(has_own_group && ::getpgid(member.pid) == group))
            send_signals(member, {signal, SIGCONT});
    }
}

std::optional<uint64_t> Families::start_time_of_member(Slot slot, pid_t pid) {
    const std::optional<Process> process = state_->search_method() ? find_process(pid) : std::nullopt;
    if (!process || !contains(slot, pid) || !is_alive(*process)) return std::nullopt;
    // /proc answers for the ID of a thread too, whose exit nobody would be told of.
    if (::syscall(SYS_tgkill, pid, pid, 0) < 0 && errno == ESRCH) return std::nullopt;
    return process->started;
}

void Families::replace_main(Slot slot, pid_t pid, uint64_t start_time) {
    State& state = *state_;
    state.free_slot(slot);
    state.forget_orphan(pid);
    state.assign_slot(slot, {pid, FamilyStage::running});
    state.start_times[slot] = start_time;
}

Families::MainStatus Families::check_main(Slot slot) {
    const auto start_time = state_->start_times.find(slot);
    if (!has_main(slot) || start_time == state_->start_times.end()) return MainStatus::will_be_reaped;
    const std::optional<Process> process = find_process(main_of(slot));
    // /proc cannot be read while descriptors are short.
    if (!process) return is_reaped(main_of(slot)) ? MainStatus::gone : MainStatus::child_of_member;
    if (process->started != start_time->second) return MainStatus::gone;
    if (process->parent != state_->orphan_list.parent())
        return process->dead ? MainStatus::gone : MainStatus::child_of_member;
    state_->start_times.erase(start_time);
    return MainStatus::will_be_reaped;
}

std::optional<Families::MainExit> Families::reaped(pid_t pid) {
    State& state = *state_;
    const std::optional<Slot> slot = state.slot_of_unreaped_main(pid);
    if (!slot) {
        state.forget_orphan(pid);
        return std::nullopt;
    }
    state.update_orphans();
    state.mains.erase(state.find_main(pid));
    if (!state.has_orphans(*slot)) {
        state.free_slot(*slot);
        return MainExit{*slot, false};
    }
    const bool is_killed = state.families[*slot].stage == FamilyStage::killing_main;
    state.assign_slot(*slot, {pid, is_killed ? FamilyStage::killing : FamilyStage::main_exited});
    state.sweeps[*slot].signalled.erase(pid);
    if (is_killed) state.signal_family(*slot, state.known_orphans(*slot));
    return MainExit{*slot, true};
}

void Families::batch_began() {
    state_->update_orphans();
    state_->orphans_are_current = true;
}

// The last member of a family to exit has no parent in the family, so it is an orphan, and its exit is
// reported. Checking after each batch of exits therefore finds every family that has emptied.
void Families::batch_ended() {
    State& state = *state_;
    if (!state.sweeps.empty()) state.orphans_are_current = false;
    // Also with no sweep under way: after the keeper has reaped, the whole list is read now, not at a crash.
    state.update_orphans();
    state.orphans_are_current = false;
    if (!state.search_method()) state.note_change(ending_families);
    for (const Slot slot : std::exchange(state.changed, {})) {
        if (!state.sweeps.contains(slot) || state.families[slot].has_main()) continue;
        if (!state.has_orphans(slot)) {
            state.free_slot(slot);
            state.family_exited(slot);
        } else if (state.families[slot].stage != FamilyStage::main_exited &&
                   state.sweeps[slot].orphans_found != state.orphans_found) {
            state.signal_family(slot, state.known_orphans(slot));
        }
    }
}

void Families::adopt_orphans() {
    State& state = *state_;
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    state.orphan_list = {::getpid(), nullptr};
    // The keeper's have gone to init, and their exits will not be reported.
    while (!state.owners.empty()) state.forget_orphan(state.owners.begin()->first);
}

void Families::sweep(Slot slot, bool only_orphans) {
    State& state = *state_;
    const FamilyStage stage = state.at(slot).stage;
    if (stage == FamilyStage::sweeping && state.sweeps[slot].was_restored) {
        state.sweeps[slot] = {};
    } else if (stage != FamilyStage::main_exited) {
        return;
    }
    state.families[slot].stage = FamilyStage::sweeping;
    // Only the first round of a sweep looks for descendants.
    if (only_orphans && state.search_method()) state.sweeps[slot].begun = true;
    state.signal_family(slot, state.known_orphans(slot));
}

void Families::kill(Slot slot) {
    State& state = *state_;
    const Family family = state.at(slot);
    if (family.stage == FamilyStage::unused) return;
    state.families[slot].stage = family.has_main() ? FamilyStage::killing_main : FamilyStage::killing;
    state.sweeps[slot].begun = false;
    state.update_orphans();
    std::vector<pid_t> roots = state.known_orphans(slot);
    if (state.can_signal_main(slot)) roots.push_back(family.main);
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
    while (process && process->parent != state.orphan_list.parent() && process->parent != ::getpid()) {
        std::optional<Process> parent = find_process(process->parent);
        if (parent && parent->started > process->started) return std::nullopt;  // a reused pid
        process = parent;
    }
    if (!process) return std::nullopt;
    if (const std::optional<Slot> slot = state.slot_of_unreaped_main(process->pid)) return slot;
    return process->parent == state.orphan_list.parent() && !process->dead
               ? state.if_in_use(state.owner_of(process->pid))
               : std::nullopt;
}

SavedFamilies Families::save() const {
    SavedFamilies saved;
    for (Slot slot = 0; slot < state_->families.size(); ++slot) {
        const Family family = state_->families[slot];
        if (family.stage == FamilyStage::unused) continue;
        const auto start_time = state_->start_times.find(slot);
        saved.families.push_back(
            {slot, family.main, family.stage,
             start_time != state_->start_times.end() ? std::optional{start_time->second} : std::nullopt});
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
        if (each.start_time) state.start_times[each.slot] = *each.start_time;
        if (stage != FamilyStage::running) state.sweeps.try_emplace(each.slot);
    }
    if (!saved.cgroup.empty()) {
        state.cgroups = std::make_unique<Cgroups>(saved.cgroup);
        std::ignore = state.cgroups->pass_on_own_limits();  // the families that run need their cgroups anyway
        for (const Slot slot : std::set{state.cgroups->limited_slots()}) {
            if (!state.if_in_use(slot)) state.cgroups->release(slot);
        }
    }
    // The keeper reaps these main processes, so their zombies will be gone too soon. Only pam_systemd is
    // known to move them, into a session that then has a file in this directory.
    if (state.search_method() && !list_directory("/run/systemd/sessions").empty()) state.note_moved_mains();
    state.update_orphans();
    for (auto& [slot, sweep] : state.sweeps) {
        state.changed.insert(slot);
        if (state.families[slot].stage != FamilyStage::sweeping) continue;
        sweep.begun = sweep.was_restored = true;
        for (const pid_t orphan : state.known_orphans(slot)) sweep.signalled[orphan] = 0;
    }
}

}  // namespace supd::process
