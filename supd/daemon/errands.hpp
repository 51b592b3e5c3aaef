#pragma once

#include <map>
#include <memory>
#include <string>

#include "processes.hpp"
#include "supd/probes/attempt.hpp"

namespace supd::daemon {

// Short-lived commands: probes, stop and on_down commands, and a new binary's look at a snapshot.
// Nothing that an errand starts outlives it.
class Errands {
public:
    // The start of its output, if that was asked for; or how it failed.
    using Finished = std::function<void(Result<std::string> outcome)>;
    // Destroying it kills the errand, and `finished` is then never called. `finished` may destroy it.
    using Ticket = std::unique_ptr<probes::Pending>;

    Errands(loop::Loop& loop, Processes& processes, loop::Callback one_gone);
    ~Errands();

    // For its answer alone, so it can be dropped at any time.
    Result<Ticket> ask(process::Launch launch, Duration timeout, Finished finished);
    // For its effect.
    Result<Ticket> run(process::Launch launch, Duration timeout, Finished finished);
    // The same, to its end.
    Result<> run_unattended(process::Launch launch, Duration timeout, Finished finished);

    void kill_all();
    bool is_idle() const { return errands_.empty(); }
    bool has_only_questions() const;

private:
    struct Errand;
    class Claim;

    Result<std::shared_ptr<Errand>> start(process::Launch launch, Duration timeout, Finished finished,
                                          bool is_question);
    void exited(Slot slot, const process::Exit& exit, bool family_remains);
    void release(Slot slot);

    loop::Loop& loop_;
    Processes& processes_;
    loop::Callback one_gone_;
    std::map<Slot, std::shared_ptr<Errand>> errands_;
};

}  // namespace supd::daemon
