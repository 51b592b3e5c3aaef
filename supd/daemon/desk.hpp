#pragma once

#include <map>
#include <memory>

#include "audience.hpp"
#include "workers.hpp"

namespace supd::daemon {

// The fields of any request, by name.
struct FlatRequest {
    explicit FlatRequest(const protocol::Request& request);

    std::string_view command;
    bool wait, progress;
    std::string name, signal, pool, id, supervisor, keys, directory, state, action;
    std::vector<std::string> names, args;
    bool force = false, cascade = false, rolling = false, follow = false, dry_run = false;
    uint32_t count = 0, lines = 0, recent = 0;
};

// Answers the control socket's requests. Those that change the tree become the engine's commands.
class Desk {
public:
    // The requests that concern the daemon as a whole.
    struct Matters {
        // Gives the `result`, and has posted the command unless it is a dry run.
        std::function<Result<std::string>(engine::RequestId, bool dry_run)> reload;
        std::function<void(engine::RequestId, bool force)> shutdown;
        std::function<void(control::ClientId, bool wants_progress)> upgrade;
    };

    Desk(Host& host, Workers& workers, const report::History& history, Matters matters);

    Result<> open(control::Listener listener);
    Result<> adopt(control::SavedServer saved, Watchers watchers);

    void accepted(const engine::Accepted& accepted);
    void replied(const engine::Reply& reply);
    // As supd ends: answers all who still wait.
    void close();

    bool is_open() const { return server_ != nullptr; }
    control::Server& server() { return *server_; }
    Audience& audience() { return *audience_; }

private:
    struct Awaited {
        control::ClientId client = 0;
        bool waits_for_effect = true;
        bool wants_progress = false;
        std::string result = "{}";
    };

    control::Handlers handlers();
    Result<> take(Result<std::unique_ptr<control::Server>> server);
    void handle(control::ClientId client, const FlatRequest& request);
    void answer(control::ClientId client, const Result<std::string>& result);
    std::optional<std::vector<engine::NodeId>> look_up(control::ClientId client, const FlatRequest& request);
    void inquire(control::ClientId client, const FlatRequest& request);
    Result<std::string> signal(const std::vector<engine::NodeId>& targets, const std::string& signal_name);

    engine::RequestId await(control::ClientId client, const FlatRequest& request);
    void command(control::ClientId client, const FlatRequest& request, engine::Command::Verb verb);
    void reload(control::ClientId client, const FlatRequest& request);
    void tell_progress();

    Host& host_;
    Workers& workers_;
    const report::History& history_;
    Matters matters_;
    std::unique_ptr<control::Server> server_;
    std::optional<Audience> audience_;
    std::map<engine::RequestId, Awaited> awaited_;
    loop::Timer progress_timer_;
};

// Never the same twice in one run of a binary, and no command outlasts that.
engine::RequestId new_request_id();

}  // namespace supd::daemon
