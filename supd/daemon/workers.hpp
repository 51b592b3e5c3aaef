#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "health_monitor.hpp"
#include "main_finder.hpp"
#include "message_pipe.hpp"
#include "spawn_order.hpp"
#include "supd/engine/state.hpp"
#include "worker_resources.hpp"

namespace supd::daemon {

// The processes behind the engine's runs. It performs the actions on them, and posts what comes of those.
class Workers final : public ProcessOwner {
public:
    Workers(loop::Loop& loop, PostEvent post, const engine::State& state, logs::Logs& logs,
            JournalFiles& journal, Launcher& launcher, Processes& processes, HelperProcesses& helpers,
            WorkerResources& resources, MessageQueues& messages, loop::Callback out_of_descriptors,
            loop::Callback before_new_output);
    ~Workers();

    void perform(const engine::Spawn& action);
    void perform(const engine::StartChecks& action);
    void perform(const engine::StopChecks& action);
    void perform(const engine::Stop& action);
    void perform(const engine::FindMain& action);
    void perform(const engine::Sweep& action);
    void perform(const engine::Kill& action);
    void perform(const engine::SendSignal& action);
    void perform(const engine::Deliver& action);

    // To the main process, if there still is one.
    Result<> signal(engine::Run run, int signal);
    std::string status_text(engine::Run run);

    logs::StreamId output_of(engine::Run run);               // 0 if it has none
    bool writes_to(engine::Run run, logs::StreamId stream);  // as its stdout or its stderr
    // Its health checks and its watchdog, while someone is attached.
    void pause_checks(engine::Run run, bool is_paused);

    std::map<engine::NodeId, uint64_t> env_file_digests() const;

    bool has_process(engine::Run run) { return find(run) != nullptr; }

    // For a run whose time is up.
    bool spawn_waits_for_supd(engine::Run run);
    bool has_unread_answer(engine::Run run);  // its exit, or a probe's
    void take_in_readiness(engine::Run run);

    std::vector<SavedRun> save() const;
    // After an upgrade or a crash, for each run in turn: `restore` takes its descriptors and posts no event,
    // and `resume` takes up what its state calls for.
    Result<> restore(const SavedRun& saved);
    void resume(const SavedRun& saved);

private:
    // What only some runs have.
    struct Extras {
        logs::StreamId error_output = 0;
        // The writing end of a pipe, or the slave of its terminal, which would otherwise hang up as soon as
        // the worker has closed its streams.
        UniqueFd stdin_holder;
        bool has_paused_checks = false;
        std::unique_ptr<MessagePipe> messages;
        uint64_t env_file_digest = 0;
        std::unique_ptr<HealthMonitor> monitor;
    };

    struct LiveRun {
        uint32_t serial = 0;  // 0 between runs
        Slot slot = 0;
        logs::StreamId output = 0;
        std::unique_ptr<Extras> extras;

        Extras& ensure_extras() { return *(extras ? extras : extras = std::make_unique<Extras>()); }
        HealthMonitor* monitor() const { return extras ? extras->monitor.get() : nullptr; }
        OutputStreams streams() const { return {output, extras ? extras->error_output : 0}; }
    };

    LiveRun* find(engine::Run run);
    LiveRun& entry_of(engine::NodeId id);
    HealthMonitor& add_monitor(LiveRun& live, const engine::Subject& subject);
    void add_message_pipe(LiveRun& live, engine::Run run, UniqueFd pipe);
    void start(const engine::Subject& subject, Result<process::Launch> launch, UniqueFd notify_socket = {});
    Result<> spawn(const engine::Subject& subject, process::Launch launch, UniqueFd notify_socket);
    void spawn_failed(engine::Run run, const Error& error);
    bool cancel_spawn(engine::Run run);
    static SavedRun saved_form(engine::NodeId id, const LiveRun& live);
    Result<> connect(const engine::Subject& subject, LiveRun& live, process::Launch& launch, ChildEnds& ends);
    void drain_output(const LiveRun& live);
    void main_replaced(engine::Run run);
    void executed(uint32_t node, pid_t pid) override;
    void exec_failed(uint32_t node, const Error& error) override;
    void main_exited(uint32_t node, const process::Exit& exit, bool family_remains) override;
    void family_exited(uint32_t node) override;
    void memory_exceeded(uint32_t node, uint64_t bytes) override;
    std::optional<Slot> slot_of_pipe(ino_t inode) const;

    HealthMonitor::Dependencies monitor_uses_;
    PostEvent post_;
    const engine::State& state_;
    logs::Logs& logs_;
    Launcher& launcher_;
    Processes& processes_;
    WorkerResources& resources_;
    MessageQueues& messages_;
    loop::Callback out_of_descriptors_;
    loop::Callback before_new_output_;  // the last moment to log what belongs to a worker's earlier run
    MainFinder main_finder_;
    std::deque<LiveRun> runs_;  // by NodeId
    std::map<engine::Run, std::unique_ptr<Preparation>> preparations_;
    SpawnOrder spawn_order_;
};

}  // namespace supd::daemon
