#pragma once

#include <optional>
#include <vector>

#include "desk.hpp"
#include "main_command.hpp"
#include "supd/engine/engine.hpp"
#include "superior.hpp"
#include "upgrade.hpp"

namespace supd::daemon {

// Joins the engine to the world: what happens becomes its events, and its actions become calls.
class Daemon {
public:
    Daemon(loop::Loop& loop, char** argv, Setting setting, spec::Tree tree, engine::Engine engine);

    // One of these, and then `run`.
    Result<> boot(std::optional<control::Listener> listener, const std::vector<std::string>& remarks);
    Result<> resume(Snapshot snapshot);

    // Gives supd's exit status.
    int run();

private:
    Result<> open_parts();
    Snapshot snapshot();
    bool is_quiet() const;
    void configure_logs();
    Result<std::string> reload(engine::RequestId request, bool dry_run, const std::string& story);
    void upgrade(control::ClientId client, bool wants_progress);

    // daemon_actions.cpp
    void post(const engine::Event& event);
    void carry_out();
    void settle();
    void act(const engine::Spawn& action) { workers_.spawn(action.run); }
    void act(const engine::Stop& action) { workers_.stop(action.run); }
    void act(const engine::Sweep& action) { workers_.sweep(action.run); }
    void act(const engine::Kill& action) { workers_.kill(action.run); }
    void act(const engine::Deliver& action) { workers_.deliver(action); }
    void act(const engine::SetAside& action) { keepsakes_.set_aside(action.name); }
    void act(const engine::Accepted& action) { desk_.accepted(action); }
    void act(const engine::Reply& reply);
    void act(const engine::Note& note);
    void act(const engine::Forget& action);
    void act(const engine::SpecsChanged& action);
    void act(const engine::TreeUp& action);
    void act(const engine::TreeDown& action);
    void close_unused_sockets();

    // daemon_ending.cpp
    void on_signal(const process::ReceivedSignal& received);
    void on_hup();
    void shut_down(engine::Command command);
    void stop_command(bool force);
    void command_ended();
    int exit_status() const;
    void say_last_words();

    loop::Loop& loop_;
    char** argv_;
    Setting setting_;
    spec::Tree tree_;
    engine::Engine engine_;
    Processes processes_;
    logs::Logs logs_;
    Errands errands_;
    Host host_;
    Keepsakes keepsakes_;
    Workers workers_;
    MainCommand command_;
    report::History history_;
    Desk desk_;
    std::optional<Upgrade> upgrade_;
    Superior superior_;

    std::vector<engine::Action> actions_;
    bool is_behind_ = false;  // the actions took too long for one turn of the loop
    bool sockets_may_be_unused_ = false;
    bool wants_trim_ = false;
    loop::Deferred next_turn_;
    loop::Timer tick_;

    std::vector<engine::Command> shutdowns_after_command_;
    bool was_interrupted_ = false;
    std::optional<engine::ExitInfo> tree_end_;
    loop::Timer last_resort_;
};

}  // namespace supd::daemon
