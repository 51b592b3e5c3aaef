#pragma once

#include <map>
#include <set>

#include "output_queue.hpp"
#include "supd/control/server.hpp"
#include "supd/report/history.hpp"
#include "workers.hpp"

namespace supd::daemon {

struct FollowedSpawn {
    control::ClientId client = 0;
    std::string name;  // of the instance, once the engine has made it
    bool is_name_unsent = false;
    OutputQueue output;
    std::set<logs::StreamId> held;  // until the client has caught up
    std::string result;             // once the instance has ended; it is sent after the output
    SUPD_FIELDS(client, name, is_name_unsent, output, held, result);
};

using SavedFollowedSpawns = std::map<engine::RequestId, FollowedSpawn>;

// The clients of a `spawn` with `follow`. None misses any output: an instance waits for a slow client, as it
// would for the reader of a pipe.
class FollowedSpawns {
public:
    struct Dependencies {
        loop::Loop& loop;
        PostEvent post;
        const engine::State& state;
        const report::History& history;
        logs::Logs& logs;
        Workers& workers;
        control::Server& server;
    };

    explicit FollowedSpawns(Dependencies uses);
    FollowedSpawns(const FollowedSpawns&) = delete;
    FollowedSpawns& operator=(const FollowedSpawns&) = delete;
    ~FollowedSpawns();

    // Before the command is posted. The engine's answer then leads to `begin`, or else to `forget`.
    void add(engine::RequestId request, control::ClientId client);
    bool begin(const engine::Accepted& accepted);  // false if that request follows nothing
    void forget(engine::RequestId request);
    void perform(const engine::FollowedEnded& ended);

    // For the server's `has_room` and `gone`.
    void send_more();
    void remove(control::ClientId client);
    // As supd exits.
    void end_all();

    bool has(engine::RequestId request) const { return spawns_.contains(request); }
    const SavedFollowedSpawns& save() const { return spawns_; }
    void restore(SavedFollowedSpawns spawns);

private:
    void follow_output();
    void take(const logs::Chunk& chunk);
    void release_unfinished_lines();
    void send_later(engine::RequestId request);
    void send(engine::RequestId request);
    void release_streams(FollowedSpawn& spawn);

    Dependencies uses_;
    SavedFollowedSpawns spawns_;
    std::set<engine::RequestId> unsent_;  // those that have output or a result to send
    engine::RequestId last_sent_ = engine::no_request;
    loop::Deferred next_send_;
    loop::Timer newline_timer_;
};

}  // namespace supd::daemon
