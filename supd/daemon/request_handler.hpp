#pragma once

#include <map>
#include <memory>

#include "attachments.hpp"
#include "followed_spawns.hpp"
#include "post_event.hpp"
#include "reloader.hpp"
#include "settings.hpp"
#include "socket_access.hpp"
#include "subscriptions.hpp"
#include "workers.hpp"

namespace supd::daemon {

inline constexpr Duration progress_interval = 500ms;

struct Caller {
    control::ClientId client = 0;
    bool waits_for_effect = true;
    bool wants_progress = false;
    SUPD_FIELDS(client, waits_for_effect, wants_progress);
};

// A command that the engine has yet to reply to.
struct Unanswered {
    Caller caller;
    std::string result = "{}";
    SUPD_FIELDS(caller, result);
};

struct SavedRequests {
    control::SavedServer server;
    Subscribers subscribers;
    std::map<engine::RequestId, Unanswered> unanswered;
    std::vector<Attachment> attached;
    SavedFollowedSpawns followed;
};

// Answers the control socket's requests. Those that change the tree become the engine's commands.
class RequestHandler {
public:
    struct Dependencies {
        loop::Loop& loop;
        PostEvent post;
        const engine::State& state;
        const report::History& history;
        const Settings& settings;
        const spec::Tree& tree;
        logs::Logs& logs;
        JournalFiles& journal;
        Workers& workers;
        const Launcher& launcher;
        Reloader& reloader;
        const uint32_t& recoveries;
        loop::Callback parse_finished;
        std::function<void(control::ClientId, bool wants_progress)> upgrade;
    };

    static Result<std::unique_ptr<RequestHandler>> create(Dependencies uses, control::Listener listener);
    static Result<std::unique_ptr<RequestHandler>> restore(Dependencies uses, SavedRequests saved);
    SavedRequests save() const {
        return {server_->save(), subscriptions_->save(), unanswered_, attachments_->save(),
                followed_spawns_->save()};
    }
    bool is_parsing() const { return !parses_.empty(); }

    void perform(const engine::Accepted& accepted);
    void perform(const engine::Reply& reply);
    // As supd exits: answers all who still wait.
    void close();

    control::Server& server() { return *server_; }
    Subscriptions& subscriptions() { return *subscriptions_; }
    Attachments& attachments() { return *attachments_; }
    FollowedSpawns& followed_spawns() { return *followed_spawns_; }
    SocketAccess& socket_access() { return *socket_access_; }

    // With the client of a `shutdown --no-wait`, which has hung up but may not have exited.
    std::vector<pid_t> recent_client_pids() const;

private:
    explicit RequestHandler(Dependencies uses);
    control::Handlers handlers();
    Result<> use_server(Result<std::unique_ptr<control::Server>> server);

    // One for each type in request::Any, so a request that nobody handles does not compile.
    void handle(Caller caller, const request::Ping& request);
    void handle(Caller caller, const request::Status& request);
    void handle(Caller caller, const request::Health& request);
    void handle(Caller caller, const request::Why& request);
    void handle(Caller caller, const request::Show& request);
    void handle(Caller caller, const request::Exec& request);
    void handle(Caller caller, const request::Attach& request);
    void handle(Caller caller, const request::TerminalInput& request);
    void handle(Caller caller, const request::Plan& request);
    void handle(Caller caller, const request::Signal& request);
    void handle(Caller caller, const request::Wait& request);
    void handle(Caller caller, const request::Monitor& request);
    void handle(Caller caller, const request::Logs& request);
    void handle(Caller caller, const request::Events& request);
    void handle(Caller caller, const request::Cancel& request);
    void handle(Caller caller, const request::Spawn& request);
    void handle(Caller caller, const request::Add& request);
    void handle(Caller caller, const request::Reload& request);
    void handle(Caller caller, const request::RollingReload& request);
    void handle(Caller caller, const request::ReloadChildren& request);
    void handle(Caller caller, const request::Drop& request);
    void handle(Caller caller, const request::RestartTree& request);
    void handle(Caller caller, const request::Upgrade& request);
    void handle(Caller caller, const request::Shutdown& request);
    void handle(Caller caller, const request::InheritGroup& request);
    void handle(Caller caller,
                engine::CommandBody command);  // the requests that the engine takes as they are

    void reload(Caller caller, Reloader::Request request);
    std::optional<engine::NodeId> look_up(Caller caller, const std::string& name);
    std::optional<std::vector<engine::NodeId>> look_up(Caller caller, const request::Names& names);
    bool may_be_from_present_run(Caller caller, const std::string& owner);
    bool has_room_to_parse(Caller caller);
    void answer(Caller caller, const std::function<Result<std::string>()>& make_result);
    engine::RequestId expect_reply(Caller caller);
    void send_progress();

    Dependencies uses_;
    std::unique_ptr<control::Server> server_;
    std::optional<Subscriptions> subscriptions_;
    std::optional<Attachments> attachments_;
    std::optional<FollowedSpawns> followed_spawns_;
    std::optional<SocketAccess> socket_access_;
    std::map<engine::RequestId, Unanswered> unanswered_;
    std::map<control::ClientId, process::ForkedCall> parses_;  // for `add` and `exec`
    std::vector<pid_t> clients_at_shutdown_;
    loop::Timer progress_timer_;
    loop::Timer trim_timer_;
};

}  // namespace supd::daemon
