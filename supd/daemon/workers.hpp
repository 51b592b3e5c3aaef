#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "keepsakes.hpp"
#include "vigil.hpp"

namespace supd::daemon {

struct SavedRun {
    engine::Run run;
    logs::StreamId output = 0;
    logs::StreamId error_output = 0;
    int stdin_fd = -1;
    int mailbox_fd = -1;
    std::optional<SavedVigil> vigil;
};

// An EXIT or DOWN message, without its newline.
std::string message_json(const engine::Deliver& message);

// Carries out the engine's actions on workers, and reports what comes of them.
class Workers {
public:
    // `ended` is called after the engine has been told of a run's end.
    Workers(Host& host, Keepsakes& keepsakes, loop::Callback ended);
    ~Workers();

    void spawn(engine::Run run);
    void stop(engine::Run run);
    void sweep(engine::Run run);
    void kill(engine::Run run);
    void deliver(const engine::Deliver& message);
    void follow_specs();

    Result<> signal(engine::NodeId id, int signal);
    report::ProcessStatus live(engine::NodeId id) const;

    // Only of a quiet tree.
    std::vector<SavedRun> save() const;
    Result<> restore(const SavedRun& saved);

private:
    // What only some runs have.
    struct Extras {
        logs::StreamId error_output = 0;
        UniqueFd stdin_end;
        UniqueFd mailbox;
        bool mailbox_overflowed = false;
        std::unique_ptr<Vigil> vigil;
        Errands::Ticket stop_command;
        std::optional<engine::Exited> held_exit;  // until the stop command has ended too
        std::optional<loop::Timer> hold_timer;
    };

    struct Running {
        uint32_t serial = 0;  // 0 between runs
        logs::StreamId output = 0;
        std::unique_ptr<Extras> extras;

        Extras& more() { return *(extras ? extras : extras = std::make_unique<Extras>()); }
        Vigil* vigil() const { return extras ? extras->vigil.get() : nullptr; }
    };

    struct Postponed {
        engine::Run run;
        std::string cause;
    };

    Running* find(engine::Run run);
    Running& place_of(engine::NodeId id);
    Vigil& keep_vigil(Running& running, engine::Run run);

    // workers_start.cpp
    Result<> start(engine::Run run);
    Result<> connect(engine::Run run, Running& running, process::Launch& launch, LentEnds& lent);
    void postpone(engine::Run run, const Error& shortage);
    void retry_postponed();
    bool cancel_postponed(engine::Run run);

    // workers_stop.cpp
    void send_stop_signal(engine::Run run);
    Result<> run_stop_command(engine::Run run);
    void stop_command_over(engine::Run run);
    void exited(engine::NodeId id, const process::Exit& exit, bool family_remains);
    void emptied(engine::NodeId id);
    void drain_output(const Running& running);
    void report_exit(const engine::Exited& exit);

    // workers_messages.cpp
    void write_to_mailbox(Extras& extras, const engine::Node& listener, const engine::Deliver& message);
    Result<> run_on_down(const engine::Node& listener, const engine::Deliver& message);

    Host& host_;
    Keepsakes& keepsakes_;
    loop::Callback ended_;
    std::deque<Running> runs_;  // by NodeId
    std::deque<Postponed> postponed_;
    loop::Timer retry_timer_;
};

}  // namespace supd::daemon
