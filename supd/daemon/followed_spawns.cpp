#include "followed_spawns.hpp"

#include <algorithm>

#include "supd/base/json_writer.hpp"
#include "supd/engine/query.hpp"

namespace supd::daemon {
namespace {

constexpr size_t most_unsent_output = 128 * bounds::kib;
constexpr Duration longest_wait_for_newline = 250ms;
constexpr Duration longest_wait_for_followers = 2s;

// A program that exits 0 on TERM has not done its work, and a script must not take that for success.
int status_for_caller(const engine::ExitInfo& exit) {
    if (exit.signal != 0) return 128 + exit.signal;
    return exit.code == 0 && (is_failure(exit) || was_requested(exit.reason)) ? 1 : exit.code;
}

std::string result_of_end(const std::string& name, const engine::ExitInfo& exit,
                          const report::History& history) {
    using enum engine::ExitReason;
    JsonWriter json;
    report::write_reason(json.begin_object().field("name", name), describe(exit), summary_of(exit));
    if (exit.reason == not_run) json.field("spawn_error", spawn_error_of(exit));
    json.field("exit_status", status_for_caller(exit));
    const bool status_says_it_all = exit.reason == finished || exit.reason == auto_shutdown ||
                                    (exit.reason == crashed && !exit.oom_killed);
    if (status_says_it_all) return json.end_object().take();
    std::string notice = fmt::format("{} {}", name, describe(exit));
    // The client has not had the output of a hook.
    if (const report::Crash* crash = history.last_crash(name);
        crash != nullptr && exit.reason == hook_failed) {
        for (const std::string& line : report::evidence_of(*crash)) notice += "\n" + line;
    }
    return json.field("notices", std::vector{notice}).end_object().take();
}

}  // namespace

FollowedSpawns::FollowedSpawns(Dependencies uses)
    : uses_(std::move(uses)),
      next_send_(uses_.loop, [this] { send_more(); }),
      newline_timer_(uses_.loop, [this] { release_unfinished_lines(); }) {}

FollowedSpawns::~FollowedSpawns() {
    while (!spawns_.empty()) forget(spawns_.begin()->first);
}

void FollowedSpawns::add(engine::RequestId request, control::ClientId client) {
    spawns_[request].client = client;
    follow_output();
}

void FollowedSpawns::follow_output() {
    uses_.logs.follow_chunks([this](const logs::Chunk& chunk) { take(chunk); });
}

bool FollowedSpawns::begin(const engine::Accepted& accepted) {
    const auto found = spawns_.find(accepted.request);
    if (found == spawns_.end()) return false;
    found->second.name = accepted.name;
    found->second.is_name_unsent = true;
    send_later(accepted.request);
    return true;
}

void FollowedSpawns::forget(engine::RequestId request) {
    const auto entry = spawns_.extract(request);
    if (!entry) return;
    release_streams(entry.mapped());
    unsent_.erase(request);
    if (spawns_.empty()) uses_.logs.follow_chunks(nullptr);
}

void FollowedSpawns::take(const logs::Chunk& chunk) {
    const engine::State& state = uses_.state;
    const engine::NodeId worker = engine::find(state, chunk.name);
    // A hook writes under its worker's name, but to a stream of its own.
    if (worker == engine::no_node || !uses_.workers.writes_to(run_of(state, worker), chunk.id)) return;
    for (engine::NodeId id = worker; id != engine::no_node; id = state.nodes[id].parent) {
        const auto followed = state.followed.find(id);
        if (followed == state.followed.end() || !has(followed->second)) continue;
        FollowedSpawn& spawn = spawns_.at(followed->second);
        spawn.output.add(chunk, loop::now());
        if (spawn.output.size > most_unsent_output) {
            spawn.held.insert(chunk.id);
            uses_.logs.hold(chunk.id, true);
        }
        send_later(followed->second);
    }
}

// The rest of a line may be in the pipe of a stream that is held.
void FollowedSpawns::release_unfinished_lines() {
    for (auto& [request, spawn] : spawns_) {
        if (spawn.output.unfinished.empty()) continue;
        spawn.output.release_unfinished(loop::now() - longest_wait_for_newline, spawn.held);
        send_later(request);
    }
}

void FollowedSpawns::perform(const engine::FollowedEnded& ended) {
    const auto found = spawns_.find(ended.request);
    if (found == spawns_.end()) return;
    FollowedSpawn& spawn = found->second;
    if (ended.exit.reason == engine::ExitReason::none) {
        uses_.server.fail(spawn.client, protocol::ErrorCode::failed,
                          fmt::format("{} left the tree before it had run", spawn.name));
        return forget(ended.request);
    }
    spawn.output.release_unfinished(never);
    spawn.result = result_of_end(spawn.name, ended.exit, uses_.history);
    send_later(ended.request);
}

void FollowedSpawns::send_later(engine::RequestId request) {
    unsent_.insert(request);
    next_send_.schedule();
}

// They take turns to go first, since one that floods a connection would leave no room for the others on it.
void FollowedSpawns::send_more() {
    std::vector<engine::RequestId> requests{unsent_.begin(), unsent_.end()};
    unsent_.clear();
    std::rotate(requests.begin(), std::ranges::upper_bound(requests, last_sent_), requests.end());
    for (const engine::RequestId request : requests) send(request);
}

void FollowedSpawns::send(engine::RequestId request) {
    FollowedSpawn& spawn = spawns_.at(request);
    while (spawn.is_name_unsent || !spawn.output.pieces.empty()) {
        if (!uses_.server.has_room(spawn.client)) {
            unsent_.insert(request);
            return;
        }
        uses_.server.item(spawn.client,
                          std::exchange(spawn.is_name_unsent, false)
                              ? JsonWriter{}.begin_object().field("name", spawn.name).end_object().take()
                              : spawn.output.take_item());
        last_sent_ = request;
    }
    release_streams(spawn);
    if (!spawn.output.unfinished.empty() && !newline_timer_.is_running())
        newline_timer_.start(longest_wait_for_newline);
    if (spawn.result.empty()) return;
    uses_.server.reply(spawn.client, spawn.result);
    forget(request);
}

void FollowedSpawns::release_streams(FollowedSpawn& spawn) {
    for (const logs::StreamId stream : std::exchange(spawn.held, {})) uses_.logs.hold(stream, false);
}

void FollowedSpawns::remove(control::ClientId client) {
    const auto found =
        std::ranges::find_if(spawns_, [&](const auto& each) { return each.second.client == client; });
    if (found == spawns_.end()) return;
    const engine::RequestId request = found->first;
    forget(request);
    uses_.post(engine::CallerLeft{request});
}

void FollowedSpawns::end_all() {
    const Time deadline = loop::now() + longest_wait_for_followers;
    for (send_more(); !unsent_.empty() && loop::now() < deadline; send_more()) uses_.server.flush();
    while (!spawns_.empty()) {
        const auto& [request, spawn] = *spawns_.begin();
        uses_.server.fail(spawn.client, protocol::ErrorCode::failed,
                          fmt::format("supd ended before all the output of {} was sent", spawn.name));
        forget(request);
    }
}

void FollowedSpawns::restore(SavedFollowedSpawns spawns) {
    spawns_ = std::move(spawns);
    for (const auto& [request, spawn] : spawns_) send_later(request);
    if (!spawns_.empty()) follow_output();
}

}  // namespace supd::daemon
