#pragma once

#include <map>
#include <memory>
#include <string>

#include "processes.hpp"
#include "supd/probes/attempt.hpp"

namespace supd::daemon {

// Short-lived commands: probes, stop and on_down commands, and a new binary's check of a snapshot.
// Nothing that a helper starts outlives it.
class HelperProcesses final : public ProcessOwner {
public:
    // The start of its output, if that was captured; or how it failed.
    using Finished = std::function<void(Result<std::string> outcome)>;
    // Destroying it kills the helper, and `finished` is then never called. `finished` may destroy it.
    using Handle = std::unique_ptr<probes::PendingOperation>;

    enum class Purpose : uint8_t {
        query,  // it is run for its answer alone, so its output is captured, and it can be killed at any time
        effect,
    };

    HelperProcesses(loop::Loop& loop, Processes& processes, loop::Callback helper_gone);
    ~HelperProcesses();

    Result<Handle> run(Purpose purpose, process::Launch launch, Duration timeout, Finished finished);
    // Runs to its end or its timeout, with no handle.
    Result<> run_detached(process::Launch launch, Duration timeout, Finished finished);

    void kill_all();
    bool is_idle() const { return helpers_.empty(); }
    bool has_only_queries() const;

private:
    struct Helper;
    class KillOnDrop;

    Result<std::shared_ptr<Helper>> start(Purpose purpose, process::Launch launch, Duration timeout,
                                          Finished finished);
    void main_exited(uint32_t key, const process::Exit& exit, bool family_remains) override;
    void family_exited(uint32_t key) override;

    loop::Loop& loop_;
    Processes& processes_;
    loop::Callback helper_gone_;
    std::map<uint32_t, std::shared_ptr<Helper>> helpers_;
    uint32_t last_key_ = 0;
};

}  // namespace supd::daemon
