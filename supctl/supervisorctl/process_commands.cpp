// The commands that act on processes: start, stop, restart and signal.

#include <algorithm>
#include <csignal>
#include <functional>
#include <set>

#include "commands.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "transitions.hpp"

namespace supctl::supervisorctl {
namespace {

struct Action {
    std::string_view success;
    Fault harmless = Fault::none;
    Exit without_group = Exit::failure;
    // `all` and a group pass over the other processes in silence.
    std::function<bool(const Process&)> applies_to;
    std::function<Result<Outcomes>(const Processes&)> perform;
};

// `target` is absent for `all`.
Result<> act_on(Session& session, const Action& action, const std::optional<Target>& target) {
    const Result<Snapshot> snapshot = session.look();
    if (!snapshot) return snapshot.error();
    Processes processes;
    if (target && target->process) {
        if (const Process* process = snapshot->find(*target)) processes = {*process};
        if (processes.empty()) report(session, {target->name(), Fault::no_such_process}, action.success);
    } else if (target && snapshot->find_group(target->group) == nullptr) {
        session.say(target->group + ": ERROR (no such group)", action.without_group);
    } else {
        processes = target ? snapshot->in_group(target->group) : snapshot->processes;
        std::erase_if(processes, std::not_fn(action.applies_to));
    }
    const Result<Outcomes> outcomes = action.perform(processes);
    if (!outcomes) return outcomes.error();
    for (const Outcome& outcome : *outcomes) report(session, outcome, action.success, action.harmless);
    return {};
}

Result<> act(Session& session, const Action& action, const Words& names) {
    if (has_all(names)) return act_on(session, action, std::nullopt);
    for (const std::string& name : names) {
        if (Result<> done = act_on(session, action, Target{name}); !done) return done;
    }
    return {};
}

// Workers that a request about something else has started. `start` has yet to report them.
using StartedWorkers = std::set<std::string>;

// A tree file's supervisor may be down, or its pool may have lost instances to `stop`. No start of a worker
// mends that.
Result<> start_supervisors(Session& session, const Words& names, StartedWorkers& started) {
    const Result<Snapshot> before = session.look();
    if (!before) return before.error();
    request::Names supervisors;
    bool is_named = has_all(names);
    for (const Node& node : before->tree) {
        if (node.depth == 1 && !has_all(names)) {
            const std::string group = importer::decode_name(node.name);
            is_named = std::ranges::count(names, group + ":") + std::ranges::count(names, group + ":*") > 0;
        }
        const bool is_down = node.state == "stopped" || node.state == "failed" || node.state == "done";
        if (is_named && node.is_supervisor && node.file.empty() &&
            (is_down || node.running_children < node.instances))
            supervisors.push_back(node.name);
    }
    if (supervisors.empty()) return {};
    if (const Result<Json> done = session.ask({request::Start{supervisors}}); !done) return done.error();
    const Result<Snapshot> later = session.look();
    if (!later) return later.error();
    for (const Process& process : later->processes) {
        const Process* earlier = before->find(Target{process.name.full()});
        if (process.is_started() && (earlier == nullptr || !earlier->is_started()))
            started.insert(process.node.name);
    }
    return {};
}

Result<> start_named(Session& session, const Words& names, StartedWorkers started = {}) {
    if (Result<> done = start_supervisors(session, names, started); !done) return done;
    const auto applies_to = [&](const Process& process) {
        return !process.is_started() || started.contains(process.node.name);
    };
    const auto perform = [&](const Processes& processes) -> Result<Outcomes> {
        Outcomes earlier;
        Processes rest;
        for (const Process& process : processes) {
            if (started.erase(process.node.name) > 0) {
                earlier.push_back({process.name});
            } else {
                rest.push_back(process);
            }
        }
        Result<Outcomes> outcomes = start_processes(session, rest);
        if (outcomes) outcomes->insert(outcomes->begin(), earlier.begin(), earlier.end());
        return outcomes;
    };
    return act(session, {"started", Fault::already_started, Exit::invalid_arguments, applies_to, perform},
               names);
}

Action stop_action(std::function<Result<Outcomes>(const Processes&)> perform) {
    return {"stopped", Fault::not_running, Exit::failure, needs_stop, std::move(perform)};
}

// A stop would take an instance out of its pool, so instances get supd's own restart.
Result<Outcomes> stop_for_restart(Session& session, Processes processes, StartedWorkers& started) {
    const auto is_instance = [](const Process& process) {
        return process.is_instance && needs_stop(process);
    };
    request::Names instances;
    Outcomes restarted;
    for (const Process& process : processes) {
        if (!is_instance(process)) continue;
        instances.push_back(process.node.name);
        restarted.push_back({process.name});
    }
    std::erase_if(processes, is_instance);
    Result<Outcomes> outcomes = stop_processes(session, processes);
    if (!outcomes || instances.empty()) return outcomes;
    // An instance that fails to come back is tried once more by the start, which reports the failure.
    if (session.ask({request::Restart{instances}})) started.insert(instances.begin(), instances.end());
    outcomes->insert(outcomes->end(), restarted.begin(), restarted.end());
    return outcomes;
}

// Returns false, and does nothing, unless this program `runs_inside` one of the named processes.
Result<bool> stop_own_process(Session& session, const Words& names, bool restarts) {
    const Result<Snapshot> snapshot = session.look();
    if (!snapshot) return snapshot.error();
    Processes processes = snapshot->processes;
    std::erase_if(processes, [&](const Process& process) {
        const auto names_it = [&](const std::string& name) { return Target{name}.includes(process.name); };
        return (!restarts && !needs_stop(process)) ||
               (!has_all(names) && std::ranges::none_of(names, names_it));
    });
    if (!session.runs_inside(processes)) return false;
    request::Names workers(processes.size());
    std::ranges::transform(processes, workers.begin(), [](const Process& each) { return each.node.name; });
    const Result<Json> done =
        session.ask({restarts ? request::Any{request::Restart{workers}} : request::Stop{workers}});
    if (!done) return done.error();
    for (const Process& process : processes)
        report(session, {process.name}, restarts ? "started" : "stopped");
    return true;
}

// Signal 0 only asks whether there is a process.
std::optional<int> signal_number(std::string_view word) {
    const std::string name = keyword_form(word);
    if (name == "0") return 0;
    if (name == "iot" || name == "sigiot") return SIGABRT;
    if (name == "cld" || name == "sigcld") return SIGCHLD;
    const Result<int> signal = parse_signal(word);
    return signal ? std::optional{*signal} : std::nullopt;
}

bool has_pid(const Process& process) { return process.node.pid != 0; }

Fault send_signal(const Session& session, const Process& process, std::optional<int> signal) {
    if (!signal) return Fault::bad_signal;
    if (!has_pid(process)) return Fault::not_running;
    if (*signal == 0 || session.ask({request::Signal{signal_name(*signal), {process.node.name}}}))
        return Fault::none;
    const Result<Tree> now = session.daemon().local_tree(process.node.name);
    return now && now->front().pid == process.node.pid ? Fault::failed : Fault::not_running;
}

// supervisorctl makes sure of the server before it looks at the arguments.
Result<> refuse_once_connected(Session& session, std::string_view command, std::string_view needed,
                               Exit exit = Exit::failure) {
    if (const Result<Snapshot> snapshot = session.look(); !snapshot) return snapshot.error();
    return refuse_usage(session, command, fmt::format("Error: {} requires {}", command, needed), exit);
}

}  // namespace

Result<> run_start(Session& session, const Words& names) {
    if (names.empty())
        return refuse_once_connected(session, "start", "a process name", Exit::invalid_arguments);
    return start_named(session, names);
}

Result<> run_stop(Session& session, const Words& names) {
    if (names.empty()) return refuse_once_connected(session, "stop", "a process name");
    if (const Result<bool> own = stop_own_process(session, names, false); !own || *own)
        return own ? Result<>{} : own.error();
    return act(session, stop_action([&](const Processes& each) { return stop_processes(session, each); }),
               names);
}

Result<> run_restart(Session& session, const Words& names) {
    if (names.empty()) return refuse_once_connected(session, "restart", "a process name");
    if (const Result<bool> own = stop_own_process(session, names, true); !own || *own)
        return own ? Result<>{} : own.error();
    StartedWorkers started;
    const auto stop = [&](const Processes& each) { return stop_for_restart(session, each, started); };
    if (Result<> stopped = act(session, stop_action(stop), names); !stopped) return stopped;
    return start_named(session, names, std::move(started));
}

Result<> run_signal(Session& session, const Words& words) {
    if (words.size() < 2) return refuse_once_connected(session, "signal", "a signal name and a process name");
    const std::optional<int> signal = signal_number(words.front());
    const auto perform = [&](const Processes& processes) -> Result<Outcomes> {
        Outcomes outcomes;
        outcomes.reserve(processes.size());
        for (const Process& process : processes)
            outcomes.push_back({process.name, send_signal(session, process, signal)});
        return outcomes;
    };
    return act(session, {.success = "signalled", .applies_to = has_pid, .perform = perform},
               {words.begin() + 1, words.end()});
}

}  // namespace supctl::supervisorctl
