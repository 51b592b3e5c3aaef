#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "foreground.hpp"
#include "hooks.hpp"
#include "request_handler.hpp"
#include "sd_notifier.hpp"
#include "supd/engine/engine.hpp"
#include "upgrade.hpp"

namespace supd::daemon {

// Owns the engine and the other parts. The parts post events; the engine answers each with actions, which
// wait in a queue and are then handed to the part that performs them.
class Daemon {
public:
    Daemon(loop::Loop& loop, char** argv, Settings settings, spec::Tree tree, engine::Engine engine);

    // One of these, and then `run`.
    Result<> boot(std::optional<control::Listener> listener, const std::vector<std::string>& messages);
    Result<> resume(Snapshot snapshot);

    // Gives supd's exit status.
    int run();

private:
    Result<> open_parts();
    RequestHandler::Dependencies request_dependencies();
    void configure_logs();

    void post(const engine::Event& event);
    void record(const engine::Note& note);
    void perform_actions();
    void perform(const engine::Action& action);
    void spawn(const engine::Spawn& action);
    void start_foreground();
    void close_unused_sockets();
    void when_idle();
    void log_failure();

    Result<std::string> reload(engine::RequestId request, bool dry_run, bool by_signal);
    void upgrade(control::ClientId client, bool wants_progress);
    bool is_quiet() const;
    Snapshot snapshot();

    const engine::State& state() const { return engine_.state(); }

    loop::Loop& loop_;
    char** argv_;
    Settings settings_;
    spec::Tree tree_;
    engine::Engine engine_;
    PostEvent post_;
    report::History history_;

    Processes processes_;
    logs::Logs logs_;
    Launcher launcher_;
    HelperProcesses helpers_;
    WorkerResources resources_;
    Workers workers_;
    Hooks hooks_;
    ForegroundProcess foreground_;
    std::unique_ptr<RequestHandler> requests_;  // null with no socket
    std::optional<Upgrade> upgrade_;
    SdNotifier sd_notifier_;

    std::deque<engine::Action> actions_;
    loop::Deferred next_batch_;
    loop::Timer tick_;
    bool sockets_may_be_unused_ = false;
    bool wants_trim_ = false;
    std::optional<engine::Finished> finished_;
    loop::Timer exit_deadline_;
};

}  // namespace supd::daemon
