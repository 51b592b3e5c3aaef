#pragma once

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "cgroups.hpp"
#include "orphan_list.hpp"
#include "own_cgroup.hpp"
#include "proc.hpp"
#include "supd/process/families.hpp"
#include "supd/process/leftovers.hpp"

// What Families knows of each family's processes, and how it finds them.
namespace supd::process {

struct Family {
    pid_t main = 0;
    FamilyStage stage = FamilyStage::unused;

    bool has_main() const { return stage == FamilyStage::running || stage == FamilyStage::killing_main; }
};

// What a family needs only while it is being ended.
struct Sweep {
    bool begun = false;
    bool was_restored = false;
    std::optional<uint64_t> orphans_found;  // State's count, when all of them last had their signal
    // Pid to start time; 0 for an unreaped orphan, whose pid cannot be reused.
    std::map<pid_t, uint64_t> signalled;
};

// Without /proc, a family is its process group.
inline bool has_members(pid_t group) { return ::kill(-group, 0) == 0 || errno == EPERM; }

inline bool is_reaped(pid_t pid) { return ::kill(pid, 0) < 0 && errno == ESRCH; }

inline bool is_daemon_process(pid_t pid) {
    const std::optional<FamilyTag> tag = tag_in_limits(pid);
    return tag && tag->slot == daemon_slot;
}

struct Main {
    pid_t pid = 0;
    Slot slot = 0;
};

// Owners that are no slot: none, and "whichever families are being ended".
inline constexpr Slot no_owner = slot_count;
inline constexpr Slot ending_families = slot_count + 1;

struct Families::State {
    Spawner& spawner;
    DaemonId daemon_id;
    OrphanList orphan_list;
    std::function<void(Slot)> family_exited;
    std::vector<Family> families;
    std::vector<Main> mains;  // sorted by pid: a fifth of a hash table's memory, and new pids go at the end
    std::map<Slot, uint64_t> start_times;  // of the main processes that may be another member's child
    std::map<Slot, Sweep> sweeps;
    std::map<pid_t, Slot> exited_mains;  // of the families that are being swept
    std::map<pid_t, Slot> owners;        // of unreaped orphans
    std::set<std::pair<Slot, pid_t>> orphans_by_owner;
    std::map<pid_t, Slot> signalled_by;  // descendants that a sweep has reached, which may become orphans
    std::set<Slot> changed;              // families that have gained or lost an orphan in this batch
    uint64_t orphans_found = 0;
    bool orphans_are_current = false;
    pid_t self = 0;
    std::unique_ptr<Cgroups> cgroups;
    std::string why_no_cgroups = "supd had no cgroup of its own when it started; start it with one";
    std::map<Slot, std::string> moved_mains;  // the cgroups that they have been moved to
    std::function<std::optional<Slot>(ino_t)> slot_of_pipe;

    std::optional<DescendantSearch> search_method() { return orphan_list.search_method(); }
    Family at(Slot slot) const { return slot < families.size() ? families[slot] : Family{}; }
    auto find_main(pid_t pid) { return std::ranges::lower_bound(mains, pid, {}, &Main::pid); }

    void assign_slot(Slot slot, Family family) {
        if (slot >= families.size()) families.resize(slot + 1);
        families[slot] = family;
        if (family.has_main()) {
            mains.insert(find_main(family.main), {family.main, slot});
        } else {
            exited_mains[family.main] = slot;
        }
    }

    void free_slot(Slot slot) {
        exited_mains.erase(std::exchange(families[slot], {}).main);
        start_times.erase(slot);
        moved_mains.erase(slot);
        const auto sweep = sweeps.extract(slot);
        if (!sweep) return;
        for (const auto& [pid, started] : sweep.mapped().signalled) signalled_by.erase(pid);
    }

    // The pid of another member's child can be reused with no word to supd.
    bool can_signal_main(Slot slot) const {
        const auto start_time = start_times.find(slot);
        return at(slot).has_main() &&
               (start_time == start_times.end() || is_alive({at(slot).main, start_time->second}));
    }

    std::optional<Slot> slot_of_unreaped_main(pid_t pid) {
        const auto found = find_main(pid);
        return found != mains.end() && found->pid == pid ? std::optional{found->slot} : std::nullopt;
    }

    std::optional<Slot> slot_of_main(pid_t pid) {
        const auto exited = exited_mains.find(pid);
        // If the pid of a reaped main process is in use, an unrelated process has it by now.
        if (exited != exited_mains.end() && has_exited(pid)) return exited->second;
        return slot_of_unreaped_main(pid);
    }

    std::optional<Slot> if_in_use(std::optional<Slot> slot) const {
        return slot && at(*slot).stage != FamilyStage::unused ? slot : std::nullopt;
    }

    std::optional<Slot> slot_of_tag(const std::optional<FamilyTag>& tag) {
        if (!tag) return std::nullopt;
        if (tag->daemon_id == daemon_id) return if_in_use(tag->slot);
        // Another DaemonId is that of a supd that ran as one of our workers, or further down. The latter
        // cannot be traced any more, but its orphans reach us only when the supd in between has exited too.
        if (const std::optional<Slot> slot = slot_of_main(tag->daemon_id.pid)) return slot;
        const bool is_nested =
            tag->daemon_id.socket_hash == daemon_id.socket_hash && daemon_id.socket_hash != 0;
        return is_nested ? std::optional{ending_families} : std::nullopt;
    }

    std::optional<Slot> slot_that_signalled(pid_t pid) const {
        const auto found = signalled_by.find(pid);
        if (found == signalled_by.end()) return std::nullopt;
        return is_alive({pid, sweeps.at(found->second).signalled.at(pid)}) ? std::optional{found->second}
                                                                           : std::nullopt;
    }

    // Whether it is neither the cgroup that supd was started in, nor one of supd's making.
    bool is_foreign(const std::string& cgroup, const std::string& own) const {
        return !cgroup.empty() && cgroup != own && cgroup != leaf_of(own == "/" ? "" : own) &&
               !(cgroups && cgroups->slot_of(cgroup));
    }

    void note_moved_mains() {
        const std::string own = own_cgroup_path();
        for (const Main& main : mains) {
            if (std::string cgroup = cgroup_of(main.pid); is_foreign(cgroup, own))
                moved_mains[main.slot] = std::move(cgroup);
        }
    }

    // `su -` clears both tags and starts a session, and pam_systemd moves it to a new cgroup. What it has
    // started is in that cgroup too.
    std::optional<Slot> slot_of_moved_main(pid_t orphan) {
        const std::string cgroup = cgroup_of(orphan);
        if (!is_foreign(cgroup, own_cgroup_path())) return std::nullopt;
        const auto is_there = [&](const auto& each) { return each.second == cgroup; };
        if (std::ranges::none_of(moved_mains, is_there)) note_moved_mains();
        if (std::ranges::count_if(moved_mains, is_there) != 1) return std::nullopt;
        return std::ranges::find_if(moved_mains, is_there)->first;
    }

    std::optional<Slot> slot_of_output(pid_t orphan) const {
        for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
            const std::optional<ino_t> pipe = slot_of_pipe ? pipe_at(orphan, fd) : std::nullopt;
            if (const std::optional<Slot> slot = pipe ? if_in_use(slot_of_pipe(*pipe)) : std::nullopt)
                return slot;
        }
        return std::nullopt;
    }

    // Tries each kind of evidence in turn, and keeps the answer until the orphan is reaped.
    Slot owner_of(pid_t orphan) {
        if (const auto known = owners.find(orphan); known != owners.end()) return known->second;
        errno = 0;
        std::optional<Slot> slot = cgroups ? if_in_use(cgroups->slot_of(cgroup_of(orphan))) : std::nullopt;
        if (!slot) slot = slot_of_main(::getsid(orphan));
        if (!slot) slot = slot_of_tag(tag_in_limits(orphan));
        if (!slot) slot = slot_that_signalled(orphan);
        if (!slot) slot = slot_of_tag(tag_in_environment(orphan));
        if (!slot && Error{{}, errno}.is_shortage()) {
            orphan_list.read_whole_next_time();  // /proc could not be read, for lack of a descriptor
            return no_owner;
        }
        if (!slot) slot = slot_of_output(orphan);
        if (!slot) slot = slot_of_moved_main(orphan);
        owners.emplace(orphan, slot.value_or(no_owner));
        if (!slot) return no_owner;
        orphans_by_owner.emplace(*slot, orphan);
        ++orphans_found;
        note_change(*slot);
        return *slot;
    }

    void note_change(Slot owner) {
        if (owner != ending_families) changed.insert(owner);
        if (owner != ending_families) return;
        for (const auto& [slot, sweep] : sweeps) changed.insert(slot);
    }

    void forget_orphan(pid_t pid) {
        const auto known = owners.extract(pid);
        if (!known || orphans_by_owner.erase({known.mapped(), pid}) == 0) return;
        note_change(known.mapped());
        signalled_by.erase(pid);
        if (const auto sweep = sweeps.find(known.mapped()); sweep != sweeps.end())
            sweep->second.signalled.erase(pid);
    }

    void update_orphans() {
        if (!orphans_are_current && search_method()) read_orphans();
    }

    // Finds the owner of each new orphan. One that is dead already does not count as left behind. It may have
    // forked since the list was read, so the list is then read again. The last pass counts the dead too.
    void read_orphans() {
        constexpr int max_passes = 10;
        if (self == 0) self = ::getpid();
        std::set<pid_t> dead;
        for (int pass = 1; pass <= max_passes; ++pass) {
            const size_t dead_before = dead.size();
            for (const pid_t child : orphan_list.read()) {
                if (child == self || owners.contains(child) || dead.contains(child) ||
                    slot_of_unreaped_main(child))
                    continue;
                if (pass != max_passes && has_exited(child)) {
                    dead.insert(child);
                } else if (owner_of(child) == no_owner && has_exited(child)) {
                    owners.erase(child);  // the keeper may have reaped it before its owner could be found
                    dead.insert(child);
                }
            }
            if (dead.size() == dead_before) return;
        }
    }

    // The family's unreaped orphans, as last seen by `update_orphans`.
    std::vector<pid_t> known_orphans(Slot slot) const {
        std::vector<pid_t> orphans;
        for (const Slot owner : {slot, ending_families}) {
            auto each = orphans_by_owner.lower_bound({owner, 0});
            for (; each != orphans_by_owner.end() && each->first == owner; ++each)
                orphans.push_back(each->second);
        }
        return orphans;
    }

    // The main process, and the orphans that are known to be this family's.
    std::vector<pid_t> roots_of(Slot slot) const {
        std::vector<pid_t> roots;
        if (can_signal_main(slot)) roots.push_back(at(slot).main);
        for (const pid_t orphan : known_orphans(slot)) {
            if (owners.at(orphan) == slot) roots.push_back(orphan);
        }
        return roots;
    }

    bool has_orphans(Slot slot) {
        if (!search_method()) return has_members(families[slot].main);
        const std::vector<pid_t> orphans = known_orphans(slot);
        if (orphans.empty()) return false;
        // One whose exit was handled before it was first seen would be waited for for ever.
        for (const pid_t orphan : orphans) {
            if (!is_reaped(orphan)) return true;
            forget_orphan(orphan);
        }
        // The keeper has reaped them since the list was read, so the list lacks the children that they left.
        read_orphans();
        return !known_orphans(slot).empty();
    }

    // Returns whether the orphan still needs the signal. It may have had it as a descendant, before supd
    // adopted it.
    static bool record_orphan(Sweep& sweep, pid_t orphan) {
        const auto [entry, is_new] = sweep.signalled.emplace(orphan, 0);
        const uint64_t started = std::exchange(entry->second, 0);
        return is_new || (started != 0 && !is_alive({orphan, started}));
    }

    // The exits of `roots` have not been reported yet, so their pids cannot have been reused.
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
            if ((first || killing) && has_members(group)) send(-group);
            return;
        }
        sweep.orphans_found = orphans_found;
        std::vector<pid_t> to_signal;
        for (const pid_t root : roots) {
            if (record_orphan(sweep, root) || first) to_signal.push_back(root);
        }
        // List the descendants before sending any signal, so that a process started to clean up is not
        // signalled.
        // A daemon whose keeper has died stops its own tree, in order.
        std::vector<pid_t> parents = to_signal;
        if (!killing) std::erase_if(parents, is_daemon_process);
        const auto descendants =
            first || killing ? with_descendants(parents, *method) : std::vector<Process>{};
        for (const pid_t root : killing ? roots : to_signal) send(root);
        for (const Process& process : descendants) {
            if (owners.contains(process.pid) || slot_of_unreaped_main(process.pid)) continue;
            sweep.signalled[process.pid] = process.started;
            signalled_by[process.pid] = slot;
            send_signals(process, {signal, SIGCONT});
        }
    }
};

}  // namespace supd::process
