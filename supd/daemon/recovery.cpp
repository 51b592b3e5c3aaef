#include "recovery.hpp"

#include <deque>
#include <map>
#include <thread>

#include "journal_files.hpp"
#include "supd/base/overloaded.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"
#include "supd/process/leftovers.hpp"

void supd::snapshot::fields(Archive& a, daemon::record::Any& record) { fields<>(a, record); }

namespace supd::daemon {
namespace {

using process::FamilyStage;

// Applies records to a checkpoint.
class Replayer {
public:
    Replayer(Snapshot&& checkpoint, uint64_t taken_at_checkpoint, uint64_t taken)
        : snapshot_(std::move(checkpoint)), replay_(std::move(snapshot_.state), taken_at_checkpoint, taken) {
        for (SavedRun& run : std::exchange(snapshot_.runs, {})) runs_.emplace(run.run, std::move(run));
        for (SavedHelper& helper : std::exchange(snapshot_.helpers, {}))
            helpers_.emplace(helper.slot, std::move(helper));
        for (const auto& family : std::exchange(snapshot_.families.families, {}))
            families_.emplace(family.slot, family);
    }

    bool is_spawning() const { return spawning_.has_value(); }

    void apply(const record::EventHandled& record) {
        for (const engine::Note& note : replay_.apply(record.now, record.event)) {
            if (!report::is_routine(note))
                snapshot_.history.record(record.wall_time, record.now, report::event_of(note));
            // The record that adds its output follows, unless the daemon did not live to write it.
            if (report::is_crash(note)) apply(report::crash_of(note, record.wall_time, record.now, {}));
            if (!snapshot_.tree.daemon.on_failure.argv.empty() && report::needs_alert(note))
                unrecorded_alerts_.push_back({.time = record.wall_time, .event = report::event_of(note)});
        }
        const Overloaded follow{
            [&](const engine::Exited& each) { run_exited(each.run, each.family_remains); },
            [&](const engine::Swept& each) { run_exited(each.run, false); },
            [&](const engine::MainFound& each) { main_found(each); },
            [&](const engine::SpawnFailed& each) { run_exited(each.run, false); },
            [&](const engine::ForegroundExited& each) { foreground_exited(each.family_remains); },
            [&](const engine::ForegroundSwept&) { foreground_exited(false); },
            [](const auto&) {}};
        std::visit(follow, record.event);
    }

    void apply(record::Spawning record) {
        std::ranges::move(record.streams, std::back_inserter(snapshot_.logs.streams));
        spawning_ = std::move(record);
    }

    void apply(const record::Cloned& record) {
        std::optional<record::Spawning> spawning = std::exchange(spawning_, std::nullopt);
        if (!spawning || record.pid <= 0) return;
        const Slot slot = spawning->slot;
        families_[slot] = {slot, record.pid, FamilyStage::running};
        const Overloaded add{[&](SavedRun& run) { (runs_[run.run] = run).slot = slot; },
                             [&](SavedHelper& helper) { (helpers_[slot] = helper).slot = slot; },
                             [&](record::Foreground) {
                                 snapshot_.foreground = {slot, record.pid};
                             }};
        std::visit(add, spawning->owner);
        const auto* helper = std::get_if<SavedHelper>(&spawning->owner);
        if (helper != nullptr && helper->role == HelperRole::on_down)
            apply(QueueChange{{helper->run, MessageChannel::on_down}, QueueOperation::pop});
        if (helper != nullptr && helper->role == HelperRole::on_failure) snapshot_.alerts.pop();
    }

    void apply(const record::MonitorChanged& record) {
        if (const auto run = runs_.find(record.run); run != runs_.end()) run->second.monitor = record.monitor;
    }

    void apply(const record::TerminalModesChanged& record) {
        for (logs::SavedStream& stream : snapshot_.logs.streams) {
            if (stream.serial == record.stream_serial && stream.terminal)
                stream.terminal->modes = record.modes;
        }
    }

    void apply(const record::HelperExited& record) {
        main_exited(record.slot, record.family_remains);
        helpers_[record.slot] = {.slot = record.slot};
        if (!record.family_remains) helpers_.erase(record.slot);
    }

    void apply(report::Crash crash) { snapshot_.history.record_crash(std::move(crash)); }
    void apply(const record::CrashForgotten& record) { snapshot_.history.forget_crash(record.worker); }

    void apply(record::EarlierHistory record) { snapshot_.history.add_earlier(std::move(record.history)); }

    void apply(report::Alert alert) {
        snapshot_.alerts.push(std::move(alert));
        if (!unrecorded_alerts_.empty()) unrecorded_alerts_.pop_front();
    }
    void apply(record::AlertDropped) { snapshot_.alerts.pop(); }

    void apply(const record::TreeKeysChanged& record) {
        snapshot_.tree.daemon = record.daemon;
        snapshot_.tree.defaults = record.defaults;
        snapshot_.tree.default_keys = record.default_keys;
    }

    void apply(const record::ReloadPending& record) { reload_ = record; }
    void apply(const record::ListenerChanged& record) {
        snapshot_.requests.server.listener = record.listener;
    }
    void apply(QueueChange change) { apply_change(snapshot_.messages, std::move(change)); }
    void apply(const process::ResourceChange& change) { process::apply(snapshot_.resources, change); }

    Recovered finish() && {
        snapshot_.state = std::move(replay_.engine).take_state();
        snapshot_.tree.root = snapshot_.state.nodes[engine::root_node].spec;
        for (auto& [run, saved] : runs_) {
            // A run that KILL has not ended loses its monitor in a recovery, so those descriptors may be
            // reused.
            if (node_of(snapshot_.state, run) == nullptr) saved.monitor.reset();
            if (awaits_successor(snapshot_.state, run))
                families_[saved.slot].stage = FamilyStage::main_exited;
            snapshot_.runs.push_back(std::move(saved));
        }
        for (auto& [slot, saved] : helpers_) snapshot_.helpers.push_back(std::move(saved));
        for (const auto& [slot, family] : families_) snapshot_.families.families.push_back(family);
        // The end of a stream is not recorded, and its descriptor's number may have been used again.
        logs::Saved& logs = snapshot_.logs;
        std::map<int, uint32_t> last_serial_by_fd;  // a terminal's number is used again too
        for (const logs::SavedStream& stream : logs.streams) {
            logs.last_serial = std::max(logs.last_serial, stream.serial);
            last_serial_by_fd[stream.fd] = stream.serial;
        }
        std::erase_if(logs.streams, [&](const logs::SavedStream& stream) {
            return stream.serial != last_serial_by_fd[stream.fd] || !logs::is_still_open(stream);
        });
        Interrupted interrupted{std::move(replay_.actions), std::move(replay_.finished), reload_};
        interrupted.unrecorded_alerts.assign(unrecorded_alerts_.begin(), unrecorded_alerts_.end());
        return {std::move(snapshot_), std::move(interrupted)};
    }

private:
    void main_exited(Slot slot, bool family_remains) {
        families_[slot].stage = FamilyStage::sweeping;
        if (!family_remains) families_.erase(slot);
    }

    void run_exited(engine::Run run, bool family_remains) {
        const auto found = runs_.find(run);
        if (found == runs_.end()) return;
        main_exited(found->second.slot, family_remains);
        if (family_remains) return;
        runs_.erase(found);
        snapshot_.messages.erase({run, MessageChannel::pipe});
    }

    void main_found(const engine::MainFound& found) {
        const auto run = runs_.find(found.run);
        if (run == runs_.end()) return;
        const Slot slot = run->second.slot;
        families_[slot] = {slot, found.pid, FamilyStage::running, found.start_time};
    }

    void foreground_exited(bool family_remains) {
        if (snapshot_.foreground.pid == 0) return;
        main_exited(snapshot_.foreground.slot, family_remains);
        if (!family_remains) snapshot_.foreground = {};
    }

    Snapshot snapshot_;
    journal::Replay replay_;
    std::map<engine::Run, SavedRun> runs_;
    std::map<Slot, SavedHelper> helpers_;
    std::map<Slot, process::SavedFamily> families_;
    std::optional<record::Spawning> spawning_;
    record::ReloadPending reload_;
    std::deque<report::HistoryEntry> unrecorded_alerts_;
};

// The children that were being spawned still share the descriptors, which must not be closed under them.
void wait_for_last_spawns(const process::SharedState& shared) {
    const Time deadline = loop::now() + 1s;
    for (const process::SpawnProgress& spawn : shared.spawns) {
        while (spawn.pid > 0 && !spawn.has_own_descriptors && loop::now() < deadline &&
               !process::has_exited(spawn.pid)) {
            std::this_thread::sleep_for(100us);
        }
    }
}

}  // namespace

Result<std::unique_ptr<Recovered>> replay_journal(const process::SharedState& shared) {
    const Result<std::string> bytes = JournalFiles::read(shared);
    if (!bytes) return bytes.error();
    std::string_view rest = *bytes;
    uint64_t taken_at_checkpoint = 0;
    Snapshot checkpoint;
    Result<> loaded = snapshot::load_binary(journal::take_record(rest).value_or(""), taken_at_checkpoint);
    if (loaded) loaded = snapshot::load_binary(journal::take_record(rest).value_or(""), checkpoint);
    if (!loaded) return failure("cannot load the journal's checkpoint: {}", loaded.error().message);
    const size_t checkpoint_size = bytes->size() - rest.size();

    Replayer replayer{std::move(checkpoint), taken_at_checkpoint, shared.actions_taken};
    while (const std::optional<std::string_view> next = journal::take_record(rest)) {
        record::Any record;
        if (loaded = snapshot::load_binary(*next, record); !loaded)
            return failure("cannot load a record of the journal: {}", loaded.error().message);
        std::visit([&](auto& each) { replayer.apply(std::move(each)); }, record);
    }
    wait_for_last_spawns(shared);
    std::optional<record::Cloned> unrecorded;
    if (replayer.is_spawning())
        replayer.apply(unrecorded.emplace(record::Cloned{shared.spawns[shared.latest_spawn].pid}));

    auto recovered = std::make_unique<Recovered>(std::move(replayer).finish());
    recovered->interrupted.unrecorded_clone = unrecorded;
    recovered->interrupted.checkpoint_size = checkpoint_size;
    recovered->interrupted.journal_size = bytes->size() - rest.size();
    return recovered;
}

std::string describe_crash(const process::SharedState& shared) {
    const process::Exit& exit = shared.last_crash;
    const std::string_view message = shared.crash_message.view();
    const std::string how = !message.empty()   ? "had an uncaught exception: " + printable(message)
                            : exit.signal != 0 ? "was killed by signal " + signal_name(exit.signal)
                                               : fmt::format("exited with status {}", exit.code);
    return fmt::format("the daemon (pid {}) {}", exit.pid, how);
}

}  // namespace supd::daemon
