#include "transitions.hpp"

#include <algorithm>
#include <map>

#include "program_file.hpp"

// supd replies to `start` only after the last retry, and takes the names of one request in turn. So each
// process gets a request that does not wait, and the events tell what becomes of it.
namespace supctl::supervisorctl {
namespace {

// supervisord looks at its processes in rounds, and lists those that finish in one round by priority.
constexpr Duration round_length = 100ms;

enum class Direction : uint8_t { start, stop };

struct Transition {
    Outcome outcome;
    bool is_immediate = false;  // supervisord would not have to wait for it
    bool is_ending = false;     // an earlier run has yet to end
    bool is_being_stopped = false;
    size_t round = 0;
};

Fault fault_of_failed_start(std::string_view reason) {
    const std::optional<ProgramProblem> problem = missing_program_in(reason);
    return problem ? problem->fault : Fault::spawn_error;
}

std::optional<Fault> after_event(Direction direction, const Json& event, Transition& transition) {
    const std::string kind = event["event"].text();
    if (direction == Direction::stop) return kind == "ended" ? std::optional{Fault::none} : std::nullopt;
    if (kind == "ready") return Fault::none;
    if (kind == "starting") transition.is_ending = transition.is_being_stopped = false;
    if (kind == "stopping") transition.is_being_stopped = true;
    if (kind != "ended" || std::exchange(transition.is_ending, false)) return std::nullopt;
    if (transition.is_being_stopped) return Fault::abnormal_termination;
    return event["normal"].is_true() ? Fault::none : fault_of_failed_start(event["reason"].text());
}

// `process` is null if it has left the tree.
std::optional<Fault> in_state(Direction direction, const Process* process) {
    if (direction == Direction::stop) {
        const bool is_over = process == nullptr || process->is_down() || !process->node.stopped_by_hand;
        return is_over ? std::optional{Fault::none} : std::nullopt;
    }
    switch (process == nullptr ? State::STOPPED : process->state) {
    case State::RUNNING:
    case State::EXITED: return Fault::none;
    case State::BACKOFF:
    case State::FATAL: return fault_of_failed_start(process->node.reason);
    case State::STOPPED: return Fault::abnormal_termination;
    case State::STARTING:
    case State::STOPPING: break;
    }
    return std::nullopt;
}

class Batch {
public:
    Batch(const Session& session, Direction direction) : session_(session), direction_(direction) {}

    void refuse(const Process& process, Fault fault) {
        transitions_.push_back({{process.name, fault}, true});
    }

    void add(const Process& process, bool is_immediate) {
        unsent_.emplace_back(process.node.name, transitions_.size());
        transitions_.push_back({{process.name}, is_immediate, process.state == State::STOPPING});
    }

    Result<Outcomes> run() {
        if (!unsent_.empty()) {
            if (const Result<> done = send_and_wait(); !done) return done.error();
        }
        std::ranges::stable_sort(transitions_, {},
                                 [](const Transition& each) { return each.is_immediate ? 0 : each.round; });
        Outcomes outcomes;
        outcomes.reserve(transitions_.size());
        for (Transition& each : transitions_) outcomes.push_back(std::move(each.outcome));
        return outcomes;
    }

private:
    Result<> send_and_wait() {
        Result<Connection> events = Connection::open(session_.daemon().socket, {request::Events{}}, never);
        if (!events) return events.error();
        events->outlive_stdout();
        // `events` has no acknowledgement, but supd has taken it by the time it has answered a later request.
        if (const Result<Json> answered = session_.ask({request::Ping{}}); !answered) return answered.error();
        for (const auto& [worker, index] : unsent_) send(worker, index);
        while (!awaited_.empty()) {
            const Result<bool> is_open = events->receive(never);
            if (!is_open) return is_open.error();
            if (!*is_open) return failure("supd went away before it had finished; see status");
            const Result<bool> needs_states = take_events(*events);
            if (!needs_states) return needs_states.error();
            if (*needs_states && !awaited_.empty()) {
                if (Result<Tree> tree = session_.daemon().local_tree())
                    settle_by_states(Snapshot{std::move(*tree)}.processes);
            }
        }
        return {};
    }

    void send(const std::string& worker, size_t index) {
        const request::Any body = direction_ == Direction::start ? request::Any{request::Start{{worker}}}
                                                                 : request::Any{request::Stop{{worker}}};
        if (const Result<Json> accepted = session_.ask({.body = body, .wait = false}); !accepted) {
            transitions_[index].outcome.fault = Fault::failed;
            transitions_[index].outcome.refusal = accepted.error().message;
        } else {
            awaited_.emplace(worker, index);
        }
    }

    // Returns whether a process may have come to rest with no event of its own: a command can cancel a start
    // that has not begun, and a stop of a process that waits for a retry ends nothing.
    Result<bool> take_events(Connection& events) {
        bool needs_states = false;
        while (const auto line = events.take_line()) {
            if (line->kind == protocol::Line::Kind::failure) return read_failure(line->json, "");
            if (line->kind == protocol::Line::Kind::reply) settle_by_states({});  // supd is exiting
            const Json event{line->json};
            const auto found = awaited_.find(event["name"].text());
            if (line->kind == protocol::Line::Kind::item && found != awaited_.end())
                settle(found, after_event(direction_, event, transitions_[found->second]));
            const std::string kind = event["event"].text();
            needs_states |= kind != "starting" && kind != "ready" && kind != "stopping" && kind != "ended";
        }
        return needs_states;
    }

    void settle_by_states(const Processes& processes) {
        std::map<std::string_view, const Process*> by_worker;
        for (const Process& process : processes) by_worker[process.node.name] = &process;
        for (auto next = awaited_.begin(); next != awaited_.end();) {
            const auto each = next++;
            const auto found = by_worker.find(each->first);
            settle(each, in_state(direction_, found == by_worker.end() ? nullptr : found->second));
        }
    }

    void settle(std::map<std::string, size_t>::iterator awaited, std::optional<Fault> fault) {
        if (!fault) return;
        const Time now = from_now(0s);
        if (now - std::exchange(last_settled_, now) > round_length) ++round_;
        transitions_[awaited->second].outcome.fault = *fault;
        transitions_[awaited->second].round = round_;
        awaited_.erase(awaited);
    }

    const Session& session_;
    Direction direction_;
    std::vector<Transition> transitions_;  // by priority
    std::vector<std::pair<std::string, size_t>> unsent_;
    std::map<std::string, size_t> awaited_;
    size_t round_ = 1;
    Time last_settled_{};
};

}  // namespace

bool needs_stop(const Process& process) {
    return process.is_started() || process.node.state == "restarting" ||
           (process.state == State::STOPPING && !process.node.stopped_by_hand);
}

Result<Outcomes> start_processes(Session& session, const Processes& processes) {
    Batch batch{session, Direction::start};
    ProgramFinder programs{session};
    for (const Process& process : processes) {
        const Settings settings = session.settings_of(process);
        if (const auto problem = programs.check(process, settings)) {
            batch.refuse(process, problem->fault);
        } else if (process.is_started()) {
            batch.refuse(process, Fault::already_started);
        } else if (process.state == State::STOPPING && process.node.stopped_by_hand) {
            batch.refuse(process, Fault::abnormal_termination);
        } else {
            batch.add(process, settings.min_uptime() == 0s);
        }
    }
    return batch.run();
}

Result<Outcomes> stop_processes(Session& session, const Processes& processes) {
    Batch batch{session, Direction::stop};
    for (const Process& process : processes) {
        if (needs_stop(process)) {
            batch.add(process, process.node.pid == 0);
        } else {
            batch.refuse(process, Fault::not_running);
        }
    }
    return batch.run();
}

}  // namespace supctl::supervisorctl
