#include "processes.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "supd/process/leftovers.hpp"

namespace supd::daemon {
namespace {

constexpr Duration shortest_poll_interval = 1ms;
constexpr Duration longest_poll_interval = 50ms;
constexpr Duration successor_poll_interval = 100ms;

// Nothing if it is not a child of this process.
std::optional<bool> own_child_has_exited(pid_t pid) {
    siginfo_t waited{};
    if (::waitid(P_PID, static_cast<id_t>(pid), &waited, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return std::nullopt;
    return waited.si_pid != 0;
}

}  // namespace

Processes::Processes(loop::Loop& loop, process::SharedState& shared, JournalFiles& journal, logs::Logs& logs,
                     const Settings& settings)
    : spawner(settings.original_limit),
      families(spawner, settings.daemon_id(),
               shared.keeper_pid != ::getpid() ? &shared.reap_sequence : nullptr,
               [this](Slot slot) { family_exited(slot); }),
      limits({loop, logs, families, !settings.name_prefix.empty(),
              [this](Slot slot) { return is_executing(slot); },
              [this](Slot slot, uint64_t bytes) {
                  owner_of(claims_[slot]).memory_exceeded(claims_[slot].key, bytes);
              }}),
      loop_(loop),
      shared_(shared),
      journal_(journal),
      execution_timer_(loop, [this] { poll_executions(); }),
      oom_counter_(loop),
      lost_children_timer_(loop, [this] { poll_lost_children(); }),
      successors_timer_(loop, [this] { poll_successors(); }) {}

Result<> Processes::start_reaping(std::function<void(const process::ReceivedSignal&)> on_signal,
                                  loop::Callback keeper_died, loop::Callback before_other_work) {
    auto reaper =
        process::Reaper::create(loop_, shared_,
                                {.signal = std::move(on_signal),
                                 .reaped = [this](const process::Exit& exit) { reaped(exit); },
                                 .batch_began = [this] { families.batch_began(); },
                                 .batch_ended = [this] { families.batch_ended(); },
                                 .keeper_died =
                                     [this, keeper_died = std::move(keeper_died)] {
                                         keeper_died();  // first, so that no exit leads to a restart
                                         carry_on_without_keeper();
                                     },
                                 .before_reaping = [this] { families.look_for_orphans(); },
                                 .before_other_work = std::move(before_other_work)});
    if (!reaper) return reaper.error();
    reaper_ = std::move(*reaper);
    oom_counter_.open();
    return {};
}

Result<Started> Processes::spawn(ProcessOwner& owner, uint32_t key, process::Launch launch,
                                 record::Spawning record, const spec::Child* worker) {
    const process::FamilyLimits for_kernel =
        worker != nullptr ? limits.limits_for_kernel(*worker) : process::FamilyLimits{};
    const Slot slot = record.slot =
        free_slots_.empty() ? static_cast<Slot>(claims_.size()) : free_slots_.back();
    const bool overlaps = launch.may_overlap;
    const uint8_t progress = overlaps ? next_progress_ : process::most_overlapping_spawns;
    launch.progress = &shared_.spawns[progress];
    launch.progress->pid = 0;
    shared_.latest_spawn = progress;
    journal_.record(std::move(record));
    Result<process::Child> child = families.start(slot, std::move(launch), for_kernel);
    journal_.record(record::Cloned{child ? child->pid() : 0});
    if (!child) return child.error();

    if (!free_slots_.empty()) free_slots_.pop_back();
    claim(slot, owner, key);
    if (worker != nullptr) limits.add(slot, *worker);
    const Started started{slot, child->pid()};
    if (overlaps) {
        overlapping_.push_back(slot);
        next_progress_ = (next_progress_ + 1) % process::most_overlapping_spawns;
    } else if (const auto outcome = child->outcome(); outcome && *outcome) {
        return started;
    } else {
        watch_executions();
    }
    executing_.emplace(slot, Execution{started.pid, std::move(*child)});
    return started;
}

bool Processes::has_room_to_overlap() const {
    return overlapping_.size() < process::most_overlapping_spawns && spawner.has_room();
}

bool Processes::wait_for_oldest_spawn() {
    if (overlapping_.empty()) return false;
    const Slot slot = overlapping_.front();
    overlapping_.erase(overlapping_.begin());
    const auto execution = executing_.find(slot);
    if (execution == executing_.end()) return true;  // it has been reaped
    execution->second.child->wait();
    const std::optional<Result<>> outcome = execution->second.outcome();
    if (!outcome) {
        watch_executions();
        return true;
    }
    executing_.erase(execution);
    const Claim claim = claims_[slot];
    if (*outcome) {
        owner_of(claim).executed(claim.key, families.main_of(slot));
    } else {
        families.abandon(slot);
        owner_of(claim).exec_failed(claim.key, outcome->error());
        release(slot);
    }
    return true;
}

engine::OomKill Processes::take_oom_kill(Slot slot, const process::Exit& exit) {
    using engine::OomKill;
    const std::optional<process::OomEvents> own = families.oom_events(slot);
    if (own && own->kills == 0) return OomKill::none;
    if (own && own->has_memory_max) {
        oom_counter_.claim(claimed_oom_kills_[slot] = own->kills);
        return own->reached_limit ? OomKill::memory_max : OomKill::outer_limit;
    }
    constexpr int shell_status_for_kill = 128 + SIGKILL;
    const bool was_killed = exit.signal == SIGKILL || exit.code == shell_status_for_kill;
    return was_killed && oom_counter_.claim(1) ? OomKill::outer_limit : OomKill::none;
}

std::optional<Result<>> Processes::Execution::outcome() const {
    if (child) return child->outcome();
    return process::may_be_before_exec(pid) ? std::nullopt : std::optional{Result<>{}};
}

// The step that failed was noted in the memory of the daemon that spawned it.
Result<> Processes::Execution::outcome_after(const process::Exit& exit) const {
    if (child) return is_cancelled ? child->hang_error() : child->outcome().value_or(Result<>{});
    if (is_cancelled)
        return failure("it was still waiting for the file system of its program or its directory");
    constexpr uint8_t could_not_run = 127;
    if (exit.code == could_not_run) return failure("cannot enter its directory, or cannot run its program");
    return {};
}

void Processes::watch_executions() {
    execution_interval_ = shortest_poll_interval;
    execution_timer_.start(execution_interval_);
}

bool Processes::resume_execution(Slot slot) {
    Execution execution{families.main_of(slot)};
    if (!families.has_main(slot) || execution.outcome()) return false;
    executing_.emplace(slot, std::move(execution));
    watch_executions();
    return true;
}

// A failure is reported only once the process has been reaped.
void Processes::check_execution(Slot slot) {
    const auto found = executing_.find(slot);
    if (found == executing_.end() || found->second.is_cancelled) return;
    if (const std::optional<Result<>> outcome = found->second.outcome(); !outcome || !*outcome) return;
    executing_.erase(found);
    owner_of(claims_[slot]).executed(claims_[slot].key, families.main_of(slot));
}

bool Processes::has_unreported_exit(Slot slot) const {
    if (!families.has_main(slot)) return false;
    const std::optional<bool> is_waitable = own_child_has_exited(families.main_of(slot));
    return is_waitable ? *is_waitable : process::has_exited(families.main_of(slot));
}

void Processes::poll_executions() {
    for (auto each = executing_.begin(); each != executing_.end();) {
        const Slot slot = each->first;
        check_execution(slot);
        each = executing_.upper_bound(slot);
    }
    execution_interval_ = std::min(execution_interval_ * 5 / 4, longest_poll_interval);
    if (!executing_.empty()) execution_timer_.start(execution_interval_);
}

bool Processes::cancel_execution(Slot slot) {
    const auto found = executing_.find(slot);
    if (found == executing_.end() || found->second.outcome()) return false;
    found->second.is_cancelled = true;
    families.kill(slot);
    return true;
}

void Processes::claim(Slot slot, ProcessOwner& owner, uint32_t key) {
    if (slot >= claims_.size()) claims_.resize(slot + 1);
    const auto index = static_cast<uint32_t>(std::ranges::find(owners_, &owner) - owners_.begin());
    if (index == owners_.size()) owners_.push_back(&owner);
    claims_[slot] = {index, key};
}

// Only after the owner has recorded the exit, so that the journal never has two families in one slot.
void Processes::release(Slot slot) {
    // The kernel may kill the rest of a family after its main process has been reaped. Those kills must not
    // be taken for the cause of another worker's exit.
    if (const auto claimed = claimed_oom_kills_.extract(slot)) {
        const std::optional<process::OomEvents> own = families.oom_events(slot);
        if (own && own->kills > claimed.mapped()) oom_counter_.claim(own->kills - claimed.mapped());
    }
    limits.remove(slot);
    families.release(slot);
    free_slots_.push_back(slot);
    claims_[slot] = {};
}

void Processes::restore(const process::SavedFamilies& saved) {
    families.restore(saved);
    for (const process::SavedFamily& family : saved.families) {
        if (family.start_time) watch_successor(family.slot);
    }
    for (Slot slot = 0; slot < claims_.size(); ++slot) {
        if (claims_[slot].owner == 0) free_slots_.push_back(slot);
    }
}

void Processes::reaped(const process::Exit& exit) {
    const auto main = families.reaped(exit.pid);
    if (!main) return;
    const Claim claim = claims_[main->slot];
    if (const auto execution = executing_.extract(main->slot)) {
        const Result<> outcome = execution.mapped().outcome_after(exit);
        if (!outcome && !main->family_remains) {
            owner_of(claim).exec_failed(claim.key, outcome.error());
            return release(main->slot);
        }
        owner_of(claim).executed(claim.key, exit.pid);
    }
    owner_of(claim).main_exited(claim.key, exit, main->family_remains);
    if (!main->family_remains) release(main->slot);
}

void Processes::family_exited(Slot slot) {
    owner_of(claims_[slot]).family_exited(claims_[slot].key);
    release(slot);
}

void Processes::replace_main(Slot slot, pid_t pid, uint64_t start_time) {
    families.replace_main(slot, pid, start_time);
    watch_successor(slot);
}

void Processes::watch_successor(Slot slot) {
    if (families.check_main(slot) == process::Families::MainStatus::will_be_reaped) return;
    successors_.insert(slot);
    if (!successors_timer_.is_running()) successors_timer_.start(successor_poll_interval);
}

// Only its parent learns the status of such a process, so its exit counts as a clean one.
void Processes::poll_successors() {
    std::vector<pid_t> exited;
    std::erase_if(successors_, [&](Slot slot) {
        using enum process::Families::MainStatus;
        const auto status = families.check_main(slot);
        if (status == gone) exited.push_back(families.main_of(slot));
        return status != child_of_member;
    });
    if (!successors_.empty()) successors_timer_.start(successor_poll_interval);
    if (exited.empty()) return;
    reap();  // one may have become an orphan after all, and the keeper then has its status
    for (const pid_t pid : exited) reaped({pid});
    families.batch_ended();
}

void Processes::carry_on_without_keeper() {
    families.adopt_orphans();
    lost_children_ = families.unreaped_mains();
    std::erase_if(lost_children_, [](pid_t pid) { return own_child_has_exited(pid).has_value(); });
    poll_lost_children();
}

// Their statuses go to init, so each counts as a clean exit. Telling a zombie takes a read of /proc, and
// matters only under an init that does not reap, so it is done less often.
void Processes::poll_lost_children() {
    const bool checks_zombies = loop::now() >= next_zombie_check_;
    std::vector<pid_t> running;
    for (const pid_t pid : lost_children_) {
        const bool has_exited =
            checks_zombies ? process::has_exited(pid) : ::kill(pid, 0) < 0 && errno == ESRCH;
        has_exited ? reaped({pid}) : running.push_back(pid);
    }
    families.batch_ended();
    lost_children_ = std::move(running);
    if (checks_zombies) next_zombie_check_ = loop::now() + longest_poll_interval;
    if (!lost_children_.empty()) lost_children_timer_.start(shortest_poll_interval);
}

}  // namespace supd::daemon
