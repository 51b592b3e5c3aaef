#include "trial.hpp"

#include <csignal>

#include "invariant.hpp"
#include "supd/base/text.hpp"
#include "supd/sim/world.hpp"
#include "supd/snapshot/engine.hpp"
#include "trees.hpp"

namespace supd::simulator {
namespace {

// Longer than any timeout, but with an end, so that a tree with no timeouts settles too.
constexpr Duration hang = 1h;
constexpr size_t most_steps_to_settle = 20'000;

class Life {
public:
    explicit Life(const Trial& trial)
        : trial_(trial),
          dice_(trial.seed),
          restore_dice_(~trial.seed),
          file_(dice_),
          trouble_(dice_.pick({0, 3, 10, 25})),
          world_(
              Engine{file_.build()}.state(), Time{1s}, [this](const Node&) { return cast(); },
              [this](const Event& event, const std::vector<Action>& actions) { observer(event, actions); }) {
        add_process_invariants(invariants_);
        add_strategy_invariants(invariants_);
        add_command_invariants(invariants_);
    }

    Outcome live() {
        if (trial_.narrates) fmt::print("{}", outline(*state().nodes[root_node].spec));
        // Most trees that meet trouble at boot end there, which would leave little else to see.
        calm_ = dice_.percent(80);
        world_.send(Boot{});
        pass_time();
        if (calm_ && dice_.percent(80)) come_to_rest();
        calm_ = false;
        for (uint32_t left = 10 + dice_.below(40); left > 0 && !state().over; --left) {
            dice_.percent(45) ? mishap() : command();
            pass_time();
            if (trial_.restores && restore_dice_.percent(15)) restore();
        }
        if (dice_.percent(70)) come_to_rest();
        send({.verb = Command::Verb::shutdown});
        for (uint32_t left = dice_.below(4); left > 0; --left) {
            pass_time();
            dice_.percent(50) ? mishap() : command();
        }
        come_to_rest();
        require(world_.processes() == 0, "a process is left after the shutdown");
        return outcome_;
    }

private:
    const State& state() const { return world_.state(); }

    sim::Behaviour cast() {
        const auto moment = [&] { return dice_.pick<Duration>({0s, 0s, 10ms, 300ms, 2s}); };
        const auto goes_wrong = [&] { return !calm_ && dice_.percent(trouble_); };
        sim::Behaviour behaviour{.time_to_spawn = dice_.pick<Duration>({0s, 1ms}), .time_to_ready = moment()};
        behaviour.time_to_stop = goes_wrong() ? hang : moment();
        behaviour.time_to_die = goes_wrong() ? 8s : 0s;
        if (dice_.percent(15)) behaviour.family_time_to_stop = goes_wrong() ? hang : moment();
        if (goes_wrong()) behaviour.executable = dice_.percent(50);
        if (goes_wrong()) behaviour.time_to_ready = hang;
        if (goes_wrong()) behaviour.lifetime = moment();
        behaviour.code = dice_.pick<uint8_t>({0, 1, 3});
        return behaviour;
    }

    // From none at all, so that things happen at once, to enough for most work to finish.
    void pass_time() {
        const Time limit = after(world_.now(), dice_.pick<Duration>({0s, 5ms, 400ms, 3s, 20s}));
        for (uint32_t left = dice_.pick<uint32_t>({0, 1, 3, 10, 60}); left > 0 && world_.step(limit);) --left;
    }

    void come_to_rest() {
        calm_ = true;
        require(world_.settle(most_steps_to_settle), "the tree does not settle");
        for (const auto& invariant : invariants_) invariant->at_rest(state());
    }

    template <typename Fits>
    NodeId any_node(const Fits& fits) {
        std::vector<NodeId> fitting = state().by_name;
        if (dice_.percent(95)) std::erase_if(fitting, [&](NodeId id) { return !fits(state().nodes[id]); });
        return dice_.pick(fitting.empty() ? state().by_name : fitting);
    }

    template <typename Fits>
    std::string any_name(const Fits& fits) {
        return dice_.percent(1) ? "nobody" : state().nodes[any_node(fits)].name;
    }

    static bool is_running_worker(const Node& node) { return node.spec->worker && node.phase != Phase::down; }

    void mishap() {
        const NodeId id = any_node(is_running_worker);
        if (!state().nodes[id].spec->worker) return;
        const Run run = run_of(state(), id);
        switch (dice_.below(8)) {
        case 0:
            return world_.send(
                HealthFailed{run, dice_.pick({ExitReason::unhealthy, ExitReason::watchdog}), "no answer"});
        case 1: return world_.send(ExtendTimeout{run, 7s});
        case 2: return world_.end_process(run, 0, SIGKILL);
        case 3: return world_.end_process(run, 0, 0);
        default: return world_.end_process(run, 3, 0);
        }
    }

    void command() {
        using enum Command::Verb;
        const auto is_child = [](const Node& node) { return node.parent != no_node; };
        const auto is_pool = [](const Node& node) { return node.spec->is_pool(); };
        Command made{.verb = dice_.pick({start, start, start, stop, stop, restart, restart, restart, spawn,
                                         scale, add, remove, link, unlink, reload, reload, reload})};
        switch (made.verb) {
        case start:
        case stop:
        case restart:
            made.force = made.verb == stop && dice_.percent(20);
            made.cascade = made.verb == restart && dice_.percent(35);
            made.rolling = made.verb == restart && !made.cascade && dice_.percent(20);
            for (uint32_t left = dice_.pick<uint32_t>({1, 1, 1, 2, 3}); left > 0; --left) {
                made.names.push_back(made.rolling ? any_name(is_pool) : any_name(is_child));
            }
            if (made.verb == start && state().nodes[root_node].held) made.names = {"root"};
            break;
        case spawn:
        case scale:
            made.names = {any_name(is_pool)};
            made.id = dice_.pick({"", "", "a", "2"});
            if (dice_.percent(30)) made.args = {"--\xe9t\xe9"};
            made.count = dice_.below(5);
            break;
        case add:
            made.names = {
                any_name([](const Node& node) { return node.spec->supervisor && !node.spec->is_pool(); })};
            made.child = file_.extra_worker(any_name(is_running_worker));
            break;
        case remove: made.names = {any_name([](const Node& node) { return node.added; })}; break;
        case link:
        case unlink: made.names = {any_name(is_running_worker), any_name(is_running_worker)}; break;
        case reload:
            for (uint32_t left = dice_.below(4); left > 0; --left) file_.edit();
            made.child = file_.build();
            break;
        case shutdown: break;
        }
        if (state().shutting_down && dice_.percent(30)) made = {.verb = shutdown, .force = dice_.percent(70)};
        send(std::move(made));
    }

    void send(Command command) {
        command.request = ++last_request_;
        world_.send(command);
    }

    void restore() {
        State saved = state();
        const std::string text = snapshot::save(saved);
        State loaded;
        if (const Result<> done = snapshot::load(text, loaded); !done) throw Violation{done.error().message};
        world_.replace_state(std::move(loaded));
        if (trial_.narrates) fmt::print("restored from a snapshot\n");
    }

    void observer(const Event& event, const std::vector<Action>& actions) {
        Moment moment{state(), world_.now(), event, actions};
        moment.each<SpecsChanged>([&](SpecsChanged) { moment.reloaded = true; });
        seen_.resize(state().nodes.size());
        for (NodeId id = 0; id < seen_.size(); ++id) {
            const Node& node = state().nodes[id];
            const bool is_new_run = node.serial != seen_[id].serial && node.serial != 0;
            if (is_new_run) moment.began_to_start.push_back(id);
            if (node.phase == Phase::stopping && (is_new_run || seen_[id].phase != Phase::stopping))
                moment.began_to_stop.push_back(id);
            seen_[id] = {node.serial, node.phase};
        }
        ++outcome_.events;
        const auto digest = [&](size_t more) { outcome_.digest = outcome_.digest * 31 + more; };
        for (const Action& action : actions) digest(action.index());
        moment.each<Note>(
            [&](const Note& note) { digest(std::hash<std::string>{}(note.message) + note.cause); });
        if (trial_.narrates) narrate(moment);
        for (const auto& invariant : invariants_) invariant->after(moment);
    }

    static void narrate(const Moment& m) {
        const auto log = [&](const std::string& text) {
            fmt::print("{:10.3f} {}\n", seconds(m.now.time_since_epoch()), text);
        };
        if (const auto* command = std::get_if<Command>(&m.event)) {
            log(fmt::format("command {}{}{}", command->request, command->cascade ? " --cascade" : "",
                            command->rolling ? " --rolling" : ""));
            if (command->child) fmt::print("{}", outline(*command->child, 6));
        }
        for (const Action& action : m.actions) {
            if (const auto* note = std::get_if<Note>(&action)) log("  " + note->message);
            if (const auto* spawn = std::get_if<Spawn>(&action))
                log("  spawn " + m.node(spawn->run.node).name);
            if (const auto* reply = std::get_if<Reply>(&action)) {
                log(fmt::format("reply {}: {}", reply->request,
                                reply->message.empty() ? "done" : printable(reply->message)));
            }
        }
    }

    struct Seen {
        uint32_t serial = 0;
        Phase phase = Phase::down;
    };

    Trial trial_;
    Dice dice_;
    Dice restore_dice_;  // apart, so that the same life can be lived without snapshots
    RandomTree file_;
    uint32_t trouble_;  // the chance, in percent, of each thing that can go wrong with a run
    bool calm_ = true;
    RequestId last_request_ = 0;
    sim::World world_;
    Invariants invariants_;
    std::vector<Seen> seen_;
    Outcome outcome_;
};

}  // namespace

Outcome run(const Trial& trial) { return Life{trial}.live(); }

}  // namespace supd::simulator
