#include "daemon.hpp"

#include <csignal>

#include "invariant.hpp"
#include "supd/base/overloaded.hpp"
#include "supd/base/text.hpp"
#include "trial.hpp"

namespace supd::simulator {
namespace {

constexpr uint32_t pause_percent = 15;
constexpr uint32_t checkpoint_percent = 5;

struct Checkpoint {
    uint64_t actions_taken = 0;
    size_t history = 0;
    State state;
    SUPD_FIELDS(actions_taken, history, state);
};

struct EventHandled {
    Time now{};
    Event event;
    SUPD_FIELDS(now, event);
};

template <typename Record>
Record load(std::string_view bytes) {
    Record record;
    if (const Result<> done = snapshot::load_binary(bytes, record); !done)
        throw Violation{"the journal cannot be read: " + done.error().message};
    return record;
}

// What tells an action from others of its kind.
std::string target_of(const Action& action) {
    const Overloaded target{
        [](const Spawn& each) { return each.subject.name + " " + join(each.args, " "); },
        [](const Deliver& each) { return each.to.name + " " + each.message.name + each.message.reason; },
        [](const Reply& each) { return fmt::format("{} {}", each.request, each.message); },
        [](const auto& each) -> std::string {
            if constexpr (requires { each.subject; }) return each.subject.name;
            if constexpr (requires { each.run; }) return std::to_string(each.run.serial);
            if constexpr (requires { each.name; }) return each.name;
            return "";
        }};
    return std::visit(target, action);
}

}  // namespace

Daemon::Daemon(sim::World& world, uint64_t seed, uint32_t crash_percent, bool verbose)
    : world_(world),
      dice_(seed + (1ULL << 32)),
      crash_dice_(seed + (2ULL << 32)),
      crash_percent_(crash_percent),
      verbose_(verbose) {
    world_.divert_actions(std::bind_front(&Daemon::handled, this));
    take_checkpoint();
}

bool Daemon::step(Time limit) {
    if (actions_.empty()) return world_.step(limit);
    if (!world_.step(world_.now(), limit != never)) perform_actions();
    return true;
}

size_t Daemon::digest() const {
    return mix(mix(performed_, history_), finished_ ? 1 + static_cast<size_t>(finished_->status) : 0);
}

void Daemon::handled(const Event& event, const std::vector<Action>& actions) {
    journal::append_record(journal_, EventHandled{world_.now(), event});
    if (const auto* spawned = std::get_if<Spawned>(&event)) unanswered_spawns_.erase(spawned->run);
    if (const auto* failed = std::get_if<SpawnFailed>(&event)) unanswered_spawns_.erase(failed->run);
    for (const Action& action : actions) {
        const auto* note = std::get_if<Note>(&action);
        note != nullptr ? remember(*note) : actions_.push(action);
    }
    crash_by_chance();
    if (!is_performing_) perform_actions();
}

void Daemon::remember(const Note& note) { history_ = mix(history_, note.cause); }

void Daemon::perform_actions() {
    is_performing_ = true;
    while (!actions_.empty() && !dice_.percent(pause_percent)) {
        const Action action = actions_.pop();
        actions_taken_ = actions_.taken();
        perform(action);
        crash_by_chance();
    }
    is_performing_ = false;
    if (!dice_.percent(checkpoint_percent) || !journal::can_take_checkpoint(world_.state(), actions_)) return;
    take_checkpoint();
    crash_by_chance();
}

void Daemon::perform(const Action& action) {
    performed_ = mix(mix(performed_, action.index()), std::hash<std::string>{}(target_of(action)));
    if (const auto* end = std::get_if<Finished>(&action)) finished_ = *end;
    if (const auto* spawn = std::get_if<Spawn>(&action)) {
        const Run run = spawn->subject.run;
        if (journal::is_cancelled(world_.state(), *spawn)) return world_.send(SpawnFailed{run});
        require(unanswered_spawns_.insert(run).second, "{} is spawned twice", spawn->subject.name);
    }
    world_.perform(action);
}

void Daemon::take_checkpoint() {
    journal_.clear();
    if (crash_percent_ == 0) return;  // nothing will read it
    journal::append_record(journal_, Checkpoint{actions_taken_, history_, world_.state()});
}

void Daemon::crash_by_chance() {
    if (!crash_dice_.percent(crash_percent_)) return;
    if (verbose_) fmt::print("the daemon crashes\n");
    ++crashes_;
    // It may have been writing a record. That event has not been acted on, and comes again.
    std::string unfinished;
    journal::append_record(unfinished, EventHandled{world_.now(), Signalled{SIGQUIT}});
    journal_.append(unfinished, 0, crash_dice_.below(unfinished.size()));
    recover();
}

void Daemon::recover() {
    std::string_view rest = journal_;
    auto checkpoint = load<Checkpoint>(journal::take_record(rest).value_or(""));
    history_ = checkpoint.history;
    journal::Replay replay{std::move(checkpoint.state), checkpoint.actions_taken, actions_taken_};
    while (const std::optional<std::string_view> bytes = journal::take_record(rest)) {
        const auto record = load<EventHandled>(*bytes);
        for (const Note& note : replay.apply(record.now, record.event)) remember(note);
    }
    journal_.resize(journal_.size() - rest.size());
    world_.replace_state(std::move(replay.engine).take_state());
    finished_ = std::move(replay.finished);
    actions_ = std::move(replay.actions);
    actions_.queue_missing_spawns(world_.state(),
                                  [this](Run run) { return unanswered_spawns_.contains(run); });
}

}  // namespace supd::simulator
