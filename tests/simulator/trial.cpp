#include "trial.hpp"

#include <csignal>

#include "daemon.hpp"
#include "invariant.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/report/event.hpp"
#include "supd/report/plan.hpp"
#include "supd/sim/world.hpp"
#include "supd/snapshot/engine.hpp"
#include "trees.hpp"

namespace supd::simulator {
namespace {

// Longer than any timeout, but with an end, so that a tree with no timeouts settles too.
constexpr Duration hang = 1h;
constexpr size_t most_steps_to_settle = 20'000;

class Simulation {
public:
    explicit Simulation(const Trial& trial)
        : trial_(trial),
          dice_(trial.seed),
          restore_dice_(~trial.seed),
          file_(dice_),
          fault_percent_(dice_.pick({0, 3, 10, 25})),
          has_owners_(dice_.percent(40)),
          world_(
              Engine{file_.build()}.state(), Time{1s}, [this](const Node&) { return random_behaviour(); },
              [this](const Event& event, const std::vector<Action>& actions) { observer(event, actions); }) {
        if (trial.has_daemon) daemon_.emplace(world_, trial.seed, trial.crash_percent, trial.verbose);
        add_process_invariants(invariants_);
        add_worker_invariants(invariants_);
        add_retry_invariants(invariants_);
        add_job_invariants(invariants_);
        add_watch_invariants(invariants_);
        add_hook_invariants(invariants_);
        add_shutdown_invariants(invariants_);
        add_strategy_invariants(invariants_);
        add_command_invariants(invariants_);
        add_deploy_invariants(invariants_);
        add_owner_invariants(invariants_);
    }

    Outcome run() {
        if (trial_.verbose) fmt::print("{}", outline(*state().nodes[root_node].spec));
        // Most trees that meet trouble at boot end there, which would leave little else to see.
        faults_are_off_ = dice_.percent(80);
        set_clock();
        world_.send(Boot{dice_.percent(30) ? "COMMAND" : "", names_for_only()});
        pass_time();
        if (faults_are_off_ && dice_.percent(80)) settle();
        faults_are_off_ = false;
        for (uint32_t left = 10 + dice_.below(40); left > 0 && !has_ended(state()); --left) {
            if (dice_.percent(2)) signal(dice_.pick({SIGHUP, SIGHUP, SIGUSR1, SIGTERM, SIGINT}));
            if (dice_.percent(2)) world_.end_foreground(dice_.pick({0, 7}));
            if (dice_.percent(5)) set_clock();
            if (dice_.percent(4)) shortage_ends_ = after(world_.now(), dice_.pick<Duration>({50ms, 1s, 5s}));
            if (dice_.percent(12)) change_files();
            if (has_owners_ && dice_.percent(35)) use_owners();
            dice_.percent(45) ? inject_fault() : command();
            pass_time();
            if (dice_.percent(2)) plan_shutdown();
            if (trial_.restores && restore_dice_.percent(15)) restore();
        }
        if (dice_.percent(70)) settle();
        dice_.percent(60) ? send(request::Shutdown{})
                          : signal(dice_.pick({SIGTERM, SIGINT, SIGINT, SIGQUIT}));
        for (uint32_t left = dice_.below(4); left > 0; --left) {
            if (dice_.percent(30)) delay_supd();
            pass_time();
            if (dice_.percent(5)) plan_shutdown();
            if (dice_.percent(5)) change_files();
            if (dice_.percent(25)) signal(dice_.pick({SIGINT, SIGINT, SIGTERM, SIGHUP}));
            dice_.percent(50) ? inject_fault() : command();
        }
        settle();
        require(state().tree == TreeState::finished, "supd does not exit");
        require(world_.processes() == 0, "a process is left after the shutdown");
        if (daemon_)
            outcome_ = {outcome_.events, daemon_->crashes(), mix(outcome_.digest, daemon_->digest())};
        return outcome_;
    }

private:
    const State& state() const { return world_.state(); }

    sim::Behaviour random_behaviour() {
        const auto delay = [&] { return dice_.pick<Duration>({0s, 0s, 10ms, 300ms, 2s}); };
        const auto goes_wrong = [&] { return !faults_are_off_ && dice_.percent(fault_percent_); };
        sim::Behaviour behaviour{.time_to_spawn = dice_.pick<Duration>({0s, 1ms}), .time_to_ready = delay()};
        behaviour.time_to_stop = goes_wrong() ? hang : delay();
        behaviour.time_to_die = goes_wrong() ? 8s : 0s;
        if (dice_.percent(15)) behaviour.family_time_to_stop = goes_wrong() ? hang : delay();
        if (goes_wrong()) behaviour.executable = dice_.percent(50);
        if (goes_wrong()) behaviour.time_to_ready = hang;
        if (goes_wrong()) behaviour.lifetime = delay();
        behaviour.meets_shortage = goes_wrong() || (!faults_are_off_ && world_.now() < shortage_ends_);
        behaviour.stop_command_time = goes_wrong() ? hang : delay();
        behaviour.stop_command_works = !goes_wrong();
        behaviour.before_start_time = goes_wrong() ? hang : delay();
        behaviour.before_start_works = !goes_wrong();
        behaviour.after_exit_time = goes_wrong() ? hang : delay();
        behaviour.pid_file_time = goes_wrong() ? 70s : delay();
        behaviour.reload_command_time = delay();
        behaviour.reload_command_works = !goes_wrong();
        behaviour.code = dice_.pick<uint8_t>({0, 1, 3});
        return behaviour;
    }

    bool step(Time limit) { return daemon_ ? daemon_->step(limit) : world_.step(limit); }

    // From none at all, so that things happen at once, to enough for most work to finish.
    void pass_time() {
        const Time limit = after(world_.now(), dice_.pick<Duration>({0s, 5ms, 400ms, 3s, 20s}));
        for (uint32_t left = dice_.pick<uint32_t>({0, 1, 3, 10, 60}); left > 0 && step(limit);) --left;
    }

    void settle() {
        faults_are_off_ = true;
        for (size_t steps = 0; step(never); ++steps)
            require(steps < most_steps_to_settle, "the tree does not settle");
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

    static bool is_running_worker(const Node& node) { return node.spec->worker && !is_down(node); }

    void delay_supd() { world_.delay(dice_.pick<Duration>({20ms, 1s, 30s})); }

    request::Names names_for_only() {
        request::Names names;
        if (!dice_.percent(10)) return names;
        walk(state(), root_node, [&](NodeId id) {
            if (id != root_node && dice_.percent(30)) names.push_back(state().nodes[id].name);
        });
        return names;
    }

    void set_clock() {
        wall_offset_ += dice_.pick<Duration>({-48h, -1h, -20s, -5ms, 5ms, 50s, 1h, 48h});
        world_.send(ClockSet{spec::WallTime{world_.now().time_since_epoch() + wall_offset_}});
    }

    // The daemon goes on naming the instances of a pool that is down.
    void change_files() {
        for (const auto& [id, since] : state().watched_since) watchers_.insert(state().nodes[id].name);
        FilesChanged change{.files = "a file", .at = world_.now() - dice_.pick<Duration>({0s, 0s, 150ms})};
        for (const std::string& name : watchers_) {
            if (dice_.percent(60)) change.workers.push_back(name);
        }
        world_.send(change);
        if (dice_.percent(50)) pass_time();
    }

    void inject_fault() {
        if (dice_.percent(8)) return delay_supd();
        const NodeId id = any_node(is_running_worker);
        if (!state().nodes[id].spec->worker) return;
        const Run run = run_of(state(), id);
        if (state().nodes[id].pid != 0 && dice_.percent(3)) return world_.send(BecameReady{run, 1});
        if (dice_.percent(12)) {
            const auto code = dice_.pick<uint8_t>({0, 0, 3});
            const auto wait = dice_.pick<Duration>({0s, 0s, 1s, 5s});
            return world_.hand_over(run, code, wait, dice_.percent(50));
        }
        switch (dice_.below(13)) {
        case 0:
            return world_.send(
                HealthFailed{run, dice_.pick({ExitReason::unhealthy, ExitReason::watchdog}), "no answer"});
        case 1: return world_.send(ExtendTimeout{run, 7s});
        case 2: return world_.end_process(run, 0, SIGKILL);
        case 3: return world_.end_process(run, 0, 0);
        case 4: return world_.announce_stop(run);
        case 5: return world_.send(StopWithdrawn{run});
        case 6: return world_.send(RunDelayed{run, dice_.pick<Duration>({10ms, 3s})});
        case 7: return world_.send(MemoryExceeded{run, 1 << 30});
        case 8: {
            const auto signal = dice_.pick<uint8_t>({SIGKILL, SIGKILL, 0});
            return world_.end_process(run, 0, signal,
                                      dice_.pick({OomKill::memory_max, OomKill::outer_limit}));
        }
        default: return world_.end_process(run, 3, 0);
        }
    }

    void signal(int number) {
        world_.send(Signalled{number, number == SIGHUP && dice_.percent(15)});
        if (std::exchange(wants_tree_file_, false)) send(ReloadTree{file_.build(), {}, true});
    }

    // A plan takes over a tree in any state, so it must reach the end from this one too.
    void plan_shutdown() const {
        if (state().tree == TreeState::finished) return;
        const Result<std::string> plan =
            report::plan_json(state(), world_.now(), request::PlanAction::shutdown, "");
        require(plan && plan->find("supd exits") != std::string::npos,
                "a plan of a shutdown does not reach its end");
    }

    static bool is_child(const Node& node) { return node.parent != no_node; }
    static bool is_pool(const Node& node) { return node.spec->is_pool(); }

    request::Names some_names(bool (*fits)(const Node&)) {
        request::Names names(dice_.pick<uint32_t>({1, 1, 1, 2, 3}));
        for (std::string& name : names) name = any_name(fits);
        return names;
    }

    CommandBody random_command() {
        enum Kind {
            start,
            stop,
            restart,
            spawn,
            scale,
            add,
            remove,
            link,
            unlink,
            surge,
            reload_workers,
            reload
        };
        const Kind kind = dice_.pick({start,   start, start,          stop,   stop,   restart, restart,
                                      restart, spawn, scale,          add,    remove, link,    unlink,
                                      surge,   surge, reload_workers, reload, reload, reload,  reload});
        switch (kind) {
        case start: {
            const request::Names names = some_names(is_child);
            return request::Start{is_supervised(state().nodes[root_node]) ? names : request::Names{"root"}};
        }
        case stop: {
            const bool force = dice_.percent(20);
            return request::Stop{some_names(is_child), force};
        }
        case restart: {
            const bool cascade = dice_.percent(35);
            const bool rolling = !cascade && dice_.percent(20);
            return request::Restart{some_names(rolling ? is_pool : is_child), cascade, rolling};
        }
        case spawn:
        case scale: {
            request::Spawn instance{any_name(is_pool), dice_.pick({"", "", "a", "2"})};
            if (dice_.percent(30)) instance.args = {"--\xe9t\xe9"};
            const uint32_t count = dice_.below(5);
            return kind == spawn ? CommandBody{instance} : request::Scale{instance.pool, count};
        }
        case add:
            return AddChild{
                any_name([](const Node& node) { return node.spec->supervisor && !is_pool(node); }),
                file_.extra_worker(any_name(is_running_worker))};
        case remove: return request::Remove{any_name([](const Node& node) { return node.added_by_user; })};
        case link: return request::Link{{any_name(is_running_worker), any_name(is_running_worker)}};
        case unlink: return request::Unlink{{any_name(is_running_worker), any_name(is_running_worker)}};
        case surge: return request::SurgeRestart{some_names(is_pool)};
        case reload_workers:
            return request::ReloadWorkers{
                some_names([](const Node& node) { return node.spec->can_reload(); })};
        case reload: break;
        }
        for (uint32_t left = dice_.below(4); left > 0; --left) file_.edit();
        const bool rolling = dice_.percent(35);
        if (rolling) file_.edit_pools();
        ReloadTree reloaded{.root = file_.build(), .rolling = rolling};
        const std::vector<NodeId>& tops = children_of(state(), root_node);
        if (!tops.empty() && !state().nodes[root_node].spec->is_pool() && dice_.percent(20))
            reloaded.replaced = {state().nodes[tops[dice_.below(tops.size())]].name};
        reloaded.restarts = !rolling && reloaded.replaced.empty() && dice_.percent(15);
        return reloaded;
    }

    void use_owners() {
        const auto& owned = state().owners.by_instance;
        if (owned.empty() || dice_.percent(75))
            return send(request::Spawn{.pool = any_name(is_pool), .owner = any_name(is_running_worker)});
        const auto& [id, ownership] = *std::next(owned.begin(), dice_.below(owned.size()));
        const request::Names pair{ownership.owner, state().nodes[id].name};
        send(dice_.pick<CommandBody>({request::Unlink{pair}, request::Link{pair}, request::Stop{{pair[0]}},
                                      request::Restart{{pair[0]}}}));
    }

    void command() {
        const CommandBody body = random_command();
        send(is_shutting_down(state()) && dice_.percent(30) ? request::Shutdown{dice_.percent(70)} : body);
    }

    void send(CommandBody body) { world_.send(Command{++last_request_, std::move(body)}); }

    void restore() {
        State saved = state();
        const std::string text = snapshot::save(saved);
        State loaded;
        if (const Result<> done = snapshot::load(text, loaded); !done) throw Violation{done.error().message};
        world_.replace_state(std::move(loaded));
        if (trial_.verbose) fmt::print("restored from a snapshot\n");
    }

    void find_replaced(Transition& m) {
        if (const auto* reload = m.command<ReloadTree>(); reload != nullptr && m.has<Accepted>())
            tops_to_replace_.insert(reload->replaced.begin(), reload->replaced.end());
        // The end of a roll counts as `reloaded` too, but replaces nothing.
        bool has_applied = false;
        m.each<Note>([&](const Note& note) { has_applied |= note.as<note::Reloaded>() != nullptr; });
        if (has_applied) {
            for (const std::string& top : std::exchange(tops_to_replace_, {}))
                m.replaced.merge(names_below_[top]);
        }
        if (!m.reloaded && !names_below_.empty()) return;
        names_below_.clear();
        for (const NodeId top : children_of(m.state, root_node))
            walk(m.state, top, [&](NodeId id) { names_below_[m.node(top).name].insert(m.node(id).name); });
    }

    void observer(const Event& event, const std::vector<Action>& actions) {
        Transition transition{state(), world_.now(), event, actions};
        transition.reloaded = transition.has<SpecsChanged>();
        find_replaced(transition);
        wants_tree_file_ = wants_tree_file_ || transition.has<ReadTreeFile>();
        seen_.resize(state().nodes.size());
        for (NodeId id = 0; id < seen_.size(); ++id) {
            const Node& node = state().nodes[id];
            const bool is_new_run = node.serial != seen_[id].serial && node.serial != 0;
            if (is_new_run) transition.began_to_start.push_back(id);
            if (is_stopping(node) && (is_new_run || !seen_[id].was_stopping))
                transition.began_to_stop.push_back(id);
            seen_[id] = {node.serial, is_stopping(node)};
        }
        ++outcome_.events;
        const auto digest = [&](size_t more) { outcome_.digest = mix(outcome_.digest, more); };
        digest(static_cast<size_t>(world_.now().time_since_epoch().count()));
        for (const Action& action : actions) digest(action.index());
        transition.each<Note>([&](const Note& note) {
            digest(std::hash<std::string>{}(report::event_of(note).message) + note.cause);
        });
        if (trial_.verbose) print(transition);
        for (const auto& invariant : invariants_) invariant->after(transition);
    }

    static void print(const Transition& m) {
        const auto line = [&](const std::string& text) {
            fmt::print("{:10.3f} {}\n", seconds(m.now.time_since_epoch()), text);
        };
        if (const auto* command = std::get_if<Command>(&m.event)) {
            const auto* restart = m.command<request::Restart>();
            line(fmt::format("command {}{}{}", command->request,
                             restart && restart->cascade ? " --cascade" : "",
                             restart && restart->rolling ? " --rolling" : ""));
            if (const auto* add = m.command<AddChild>()) fmt::print("{}", outline(*add->child, 6));
            if (const auto* reload = m.command<ReloadTree>()) fmt::print("{}", outline(*reload->root, 6));
        }
        if (const auto* each = m.event_as<Signalled>()) line("supd gets " + signal_name(each->signal));
        if (const auto* each = m.event_as<ForegroundExited>())
            line(fmt::format("COMMAND exits {}", each->status));
        if (const auto* each = m.event_as<StopAnnounced>())
            line("STOPPING=1 from " + m.node(each->run.node).name);
        if (const auto* each = m.event_as<StopWithdrawn>())
            line("READY=1 from " + m.node(each->run.node).name);
        if (const auto* each = m.event_as<FilesChanged>())
            line("files change for " + join(each->workers, " "));
        if (m.event_as<JobTick>() != nullptr) line("a job is due");
        if (const auto* each = m.event_as<Delayed>())
            line(fmt::format("supd was held up for {}s", seconds(each->time)));
        if (const auto* each = m.event_as<RunDelayed>())
            line(fmt::format("supd owes {} {}s", m.node(each->run.node).name, seconds(each->time)));
        for (const Action& action : m.actions) {
            if (std::holds_alternative<StartForeground>(action)) line("  start COMMAND");
            if (std::holds_alternative<KillForeground>(action)) line("  kill COMMAND");
            if (const auto* note = std::get_if<Note>(&action)) line("  " + report::event_of(*note).message);
            if (const auto* spawn = std::get_if<Spawn>(&action)) line("  spawn " + spawn->subject.name);
            if (const auto* reply = std::get_if<Reply>(&action)) {
                line(fmt::format("reply {}: {}", reply->request,
                                 reply->message.empty() ? "done" : printable(reply->message)));
            }
        }
    }

    struct Seen {
        uint32_t serial = 0;
        bool was_stopping = false;
    };

    Trial trial_;
    Dice dice_;
    Dice restore_dice_;  // apart, so that the same run can be made without snapshots
    RandomTree file_;
    uint32_t fault_percent_;  // the chance, in percent, of each thing that can go wrong with a run
    bool has_owners_;
    bool faults_are_off_ = true;
    Time shortage_ends_{};
    Duration wall_offset_ = 500'000h;
    bool wants_tree_file_ = false;
    std::set<std::string> watchers_;
    RequestId last_request_ = 0;
    sim::World world_;
    std::optional<Daemon> daemon_;
    Invariants invariants_;
    std::vector<Seen> seen_;
    std::set<std::string> tops_to_replace_;
    std::map<std::string, std::set<std::string>> names_below_;  // each child of root, as of the last reload
    Outcome outcome_;
};

}  // namespace

Outcome run(const Trial& trial) { return Simulation{trial}.run(); }

}  // namespace supd::simulator
