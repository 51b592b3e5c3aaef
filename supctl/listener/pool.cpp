#include "pool.hpp"

#include <algorithm>
#include <set>

#include "supd/import/event_types.hpp"
#include "supd/import/names.hpp"

namespace supctl::listener {
namespace {

constexpr int64_t tick_periods[] = {5, 60, 3600};
constexpr int64_t longest_gap_between_ticks = 86'400;  // a longer one is a step of the clock
constexpr std::string_view root_name = "root";

bool asks_for(const Options& options, std::string_view type) {
    return std::ranges::any_of(options.events, [&](const std::string& wanted) {
        return importer::includes_event_type(wanted, type);
    });
}

std::string tick_type(int64_t period) { return fmt::format("TICK_{}", period); }

std::vector<std::string> groups_of(const Tree& tree) {
    std::vector<std::string> groups;
    for (const Node& node : tree) {
        if (node.depth == 1) groups.push_back(importer::decode_name(node.name));
    }
    return groups;
}

// supervisord counts characters, and a listener in Python reads that many.
size_t characters_in(std::string_view text) {
    return static_cast<size_t>(std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
}

}  // namespace

std::optional<int64_t> tick_period(const Options& options) {
    for (const int64_t period : tick_periods) {
        if (asks_for(options, tick_type(period))) return period;
    }
    return std::nullopt;
}

void Pool::add_from(const Tree& tree) {
    for (const Node& node : tree) {
        if (node.is_supervisor) continue;
        const importer::ProcessName names = importer::process_of(node.name, tree[node.parent].name);
        Process& process = state_.processes[node.name];
        process.group = names.group;
        process.name = names.name;
    }
    if (!state_.has_begun) {
        const bool is_new = state_.groups.empty();
        state_.groups = groups_of(tree);
        if (is_new) begin_again(true);
        return;
    }
    const std::set<std::string> known{state_.groups.begin(), state_.groups.end()};
    for (const std::string& group : groups_of(tree)) {
        if (known.contains(group)) continue;
        state_.groups.push_back(group);
        add_group_event("PROCESS_GROUP_ADDED", group);
    }
}

void Pool::catch_up_with(const Tree& tree) {
    if (!state_.has_begun) return;
    for (const Node& node : tree) {
        const auto found = state_.processes.find(node.name);
        if (node.state == "stopped" && found != state_.processes.end() &&
            found->second.state == ProcessState::BACKOFF)
            enter(found->second, ProcessState::STOPPED, " pid:0");
    }
    const std::vector<std::string> listed = groups_of(tree);
    const std::set<std::string> present{listed.begin(), listed.end()};
    std::erase_if(state_.groups, [&](const std::string& group) {
        if (!present.contains(group)) add_group_event("PROCESS_GROUP_REMOVED", group);
        return !present.contains(group);
    });
    std::erase_if(state_.processes, [&](const auto& each) { return !present.contains(each.second.group); });
}

// A pool hears of its own group, and at the boot of those that start after it.
void Pool::begin_again(bool is_boot) {
    state_.has_begun = state_.is_shutting_down = false;
    state_.waiting.clear();
    state_.unanswered.clear();
    state_.next_serial = 0;
    state_.last_tick = now_;
    auto group = std::ranges::find(state_.groups, state_.processes[member_.worker].group);
    for (; group != state_.groups.end(); ++group) {
        add_group_event("PROCESS_GROUP_ADDED", *group);
        if (!is_boot) return;
    }
    add("SUPERVISOR_STATE_CHANGE_RUNNING", "");
}

void Pool::take(const DaemonEvent& event, uint64_t sequence_before) {
    const bool is_new =
        event.sequence != 0 ? event.sequence > state_.sequence : sequence_before >= state_.sequence;
    if (is_new) {
        state_.sequence = std::max(state_.sequence, event.sequence);
        add_ticks(event.time);
        if (const auto found = state_.processes.find(event.name); found != state_.processes.end())
            take_for_process(found->second, event);
        // What came before the command that has added the pool is not for it.
        if (!state_.has_begun && (event.kind == "commanded" || event.requested)) begin_again(false);
        if (event.name == root_name) take_for_root(event);
    }
    if (event.name == member_.worker && event.pid == member_.pid) state_.has_begun = true;
}

void Pool::take_for_root(const DaemonEvent& event) {
    if (event.kind == "reloaded") state_.reload_cause = event.cause;
    if (event.kind == "stopping" && !std::exchange(state_.is_shutting_down, true))
        add("SUPERVISOR_STATE_CHANGE_STOPPING", "");
    if (event.kind != "ended") return;
    for (auto& [worker, process] : state_.processes) process.state = ProcessState::STOPPED;
    begin_again(true);
}

// supd's history leaves out the events that others imply, so each case first adds the states that were
// missed.
void Pool::take_for_process(Process& process, const DaemonEvent& event) {
    using enum ProcessState;
    const bool is_up = process.state == STARTING || process.state == RUNNING;
    if (event.kind == "starting") {
        enter_starting(process, event, event.failed_starts);
    } else if (event.kind == "ready") {
        enter_running(process, event);
    } else if (event.kind == "stopping" && is_up) {
        enter(process, STOPPING, fmt::format(" pid:{}", process.pid));
    } else if (event.kind == "ended") {
        take_end(process, event);
        process.cause = event.cause;
        take_back(event.name);
    } else if (event.kind == "left_down" && process.state == BACKOFF) {
        enter(process, FATAL);
    }
}

void Pool::take_end(Process& process, const DaemonEvent& event) {
    using enum ProcessState;
    const std::string pid = fmt::format(" pid:{}", event.pid);
    if (event.requested || process.state == STOPPING) {
        if (process.state == STARTING || process.state == RUNNING) enter(process, STOPPING, pid);
        if (process.state == STOPPING || process.state == BACKOFF) enter(process, STOPPED, pid);
    } else if (event.failed_starts > 0) {
        enter_starting(process, event, event.failed_starts - 1);
        enter(process, BACKOFF, fmt::format(" tries:{}", event.failed_starts));
    } else {
        enter_running(process, event);
        enter(process, EXITED, fmt::format(" expected:{:d}{}", event.normal, pid));
    }
}

void Pool::enter_starting(Process& process, const DaemonEvent& event, uint32_t tries) {
    using enum ProcessState;
    const bool is_up = process.state == STARTING || process.state == RUNNING || process.state == STOPPING;
    if (is_up && process.pid == event.pid) return;
    // A retry has the cause of the failure before it. Any other start has come after a stop.
    if (process.state == BACKOFF && event.kind == "starting" && event.cause != process.cause)
        enter(process, STOPPED, " pid:0");
    // `update` may have removed the program and added it again before the adapter saw the tree without it.
    const bool has_ended = process.state == FATAL || process.state == EXITED;
    if (has_ended && event.cause != 0 && event.cause == state_.reload_cause && event.cause != process.cause)
        process.state = STOPPED;
    process.pid = event.pid;
    enter(process, STARTING, fmt::format(" tries:{}", tries));
}

void Pool::enter_running(Process& process, const DaemonEvent& event) {
    enter_starting(process, event, 0);
    if (process.state == ProcessState::STARTING)
        enter(process, ProcessState::RUNNING, fmt::format(" pid:{}", process.pid));
}

void Pool::enter(Process& process, ProcessState state, const std::string& details) {
    process.serial_at_stop = process.state == ProcessState::RUNNING ? state_.next_serial : 0;
    add(fmt::format("PROCESS_STATE_{}", name_of(state)),
        fmt::format("processname:{} groupname:{} from_state:{}{}", process.name, process.group,
                    name_of(std::exchange(process.state, state)), details));
}

void Pool::add_ticks(const std::string& until) {
    const std::optional<int64_t> step = tick_period(options_);
    if (!step) return;
    if (state_.last_tick > now_ || state_.last_tick < now_ - longest_gap_between_ticks)
        state_.last_tick = now_;
    for (int64_t when = (state_.last_tick / *step + 1) * *step; when <= now_; when += *step) {
        const std::chrono::system_clock::time_point time{std::chrono::seconds{when}};
        if (!until.empty() && format_wall_time(time) > until) break;
        state_.last_tick = when;
        for (const int64_t period : tick_periods) {
            if (when % period == 0) add(tick_type(period), fmt::format("when:{}", when));
        }
    }
}

void Pool::add_group_event(std::string_view type, const std::string& group) {
    add(type, fmt::format("groupname:{}\n", group));
}

void Pool::add(std::string_view type, std::string payload) {
    if (!asks_for(options_, type)) return;
    make_room();
    state_.waiting.push_back({state_.next_serial++, std::string{type}, std::move(payload)});
}

void Pool::make_room() {
    while (state_.waiting.size() >= options_.buffer_size) {
        state_.waiting.erase(state_.waiting.begin());
        if (state_.has_begun) ++discarded_;
    }
}

void Pool::take_back(const std::string& worker) {
    auto taken = state_.unanswered.extract(worker);
    if (!taken) return;
    make_room();
    state_.waiting.insert(state_.waiting.begin(), std::move(taken.mapped()));
}

const Process* Pool::own_process() const {
    const auto own = state_.processes.find(member_.worker);
    return own != state_.processes.end() && own->second.pid == member_.pid ? &own->second : nullptr;
}

bool Pool::is_caught_up_for_stop() const {
    const Process* own = own_process();
    return own != nullptr && own->state == ProcessState::STOPPING &&
           !state_.unanswered.contains(member_.worker) &&
           (state_.waiting.empty() || state_.waiting.front().serial >= own->serial_at_stop);
}

std::optional<std::string> Pool::dispatch() {
    const Process* own = own_process();
    if (own == nullptr || (own->state != ProcessState::RUNNING && own->state != ProcessState::STOPPING))
        return std::nullopt;
    take_back(member_.worker);  // in case supd's history has lost the end of the last run
    if (state_.waiting.empty() || is_caught_up_for_stop()) return std::nullopt;
    const PoolEvent& event = state_.unanswered[member_.worker] = std::move(state_.waiting.front());
    state_.waiting.erase(state_.waiting.begin());
    return fmt::format("ver:3.0 server:{0} serial:{1} pool:{2} poolserial:{1} eventname:{3} len:{4}\n{5}",
                       options_.server, event.serial, own->group, event.type, characters_in(event.payload),
                       event.payload);
}

}  // namespace supctl::listener
