#pragma once

#include <map>
#include <memory>
#include <string>

#include "launcher.hpp"
#include "processes.hpp"

namespace supd::daemon {

// Short-lived commands: probes, a worker's hooks, and a new binary's check of a snapshot.
// Nothing that a helper starts outlives it.
class HelperProcesses final : public ProcessOwner {
public:
    // Part of its output, or how it failed.
    using Answered = std::function<void(Result<std::string> answer)>;
    // Destroying it kills the helper, and `answered` is then never called. `answered` may destroy it.
    using Handle = std::unique_ptr<probes::PendingOperation>;

    using Tried = std::function<void(const Result<>& spawned)>;

    struct Handlers {
        std::function<void(const SavedHelper& hook, const Result<>& outcome, bool was_run)> hook_finished;
        loop::Callback helper_gone;
    };

    HelperProcesses(loop::Loop& loop, JournalFiles& journal, Launcher& launcher, Processes& processes,
                    Handlers handlers);
    ~HelperProcesses();

    // A probe's answer is the start of the output, on one line. A person needs its end, as it was written.
    enum class Keep : uint8_t { start, end };

    Handle query(const engine::Subject& worker, const spec::Command& command, Answered answered,
                 Keep keep = Keep::start);
    Result<Handle> query(process::Launch launch, Duration timeout, Answered answered);

    // Its output goes where its worker's does. `tried` is called from the loop, once the command has a
    // process or cannot get one. Unless it is a stop command, one that meets a shortage is left to that
    // callback to try again, and is not reported as finished.
    void run_hook(HelperRole role, const engine::Subject& worker, const spec::Command& command,
                  Duration timeout, Tried tried, std::vector<process::EnvVariable> variables = {});

    // Starts one at once, with the output of `worker`. If that fails, it is not reported as finished.
    Result<> run(SavedHelper saved, process::Launch launch, const engine::Subject& worker);

    // These are for the hooks that the engine waits for, of which a run has at most one in each role.
    bool has_hook(engine::Run run, HelperRole role) const { return awaited_.contains({run, role}); }
    bool hook_waits_for_supd(engine::Run run, HelperRole role) const;
    // Kills it, and it is not reported as finished.
    void cancel_hook(engine::Run run, HelperRole role);
    // Sends TERM or KILL to its family, and it is reported as finished. If it has no process yet, that is at
    // once.
    void end_hook(engine::Run run, HelperRole role, int signal);

    bool is_idle() const { return helpers_.empty(); }

    std::vector<SavedHelper> save() const;
    void restore(const SavedHelper& saved);
    // After `restore`: kills those that nobody waits for any more.
    void cancel_unwanted(const engine::State& state);
    void resume_limits(const engine::State& state);

private:
    struct Helper;
    class CancelOnDrop;

    uint32_t add(SavedHelper saved, Answered answered);
    void prepare(uint32_t key, const engine::Subject& worker, const spec::Command& command,
                 std::vector<process::EnvVariable> variables);
    Result<> spawn(uint32_t key, process::Launch launch, const engine::Subject* worker);
    void spawn_tried(uint32_t key, const Result<>& spawned);
    Time waiting_since(uint32_t key) const;
    void timed_out(uint32_t key);
    void cancel(uint32_t key);
    HelperRole drop_role(Helper& helper);
    void report(Helper& helper, Result<std::string> outcome, bool was_run);
    void remove(uint32_t key);
    void exec_failed(uint32_t key, const Error& error) override;
    void main_exited(uint32_t key, const process::Exit& exit, bool family_remains) override;
    void memory_exceeded(uint32_t key, uint64_t bytes) override;
    void family_exited(uint32_t key) override { remove(key); }

    loop::Loop& loop_;
    JournalFiles& journal_;
    Launcher& launcher_;
    Processes& processes_;
    Handlers handlers_;
    std::map<uint32_t, std::unique_ptr<Helper>> helpers_;
    std::map<std::pair<engine::Run, HelperRole>, uint32_t> awaited_;
    uint32_t last_key_ = 0;
};

}  // namespace supd::daemon
