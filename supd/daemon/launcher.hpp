#pragma once

#include <vector>

#include "preparation.hpp"
#include "settings.hpp"
#include "supd/engine/actions.hpp"
#include "supd/logs/logs.hpp"
#include "supd/process/exec_context.hpp"
#include "supd/process/exec_description.hpp"

namespace supd::daemon {

// The ends of pipes that a new process is to have. supd closes its copies once it has been spawned.
using ChildEnds = std::vector<UniqueFd>;

struct OutputStreams {
    logs::StreamId out = 0;
    logs::StreamId error = 0;  // 0 if it goes with `out`
};

// From a worker's spec to a process::Launch.
class Launcher {
public:
    Launcher(const Settings& settings, const spec::Daemon& daemon_keys, Preparation::Dependencies uses);

    // Each gives all but the descriptors. The first is for a worker that needs no Preparation.
    Result<process::Launch> for_worker(const engine::Spawn& spawn) const;
    std::unique_ptr<Preparation> prepare_worker(const engine::Spawn& spawn, Preparation::Done done) const;
    // A stop, probe or on_down command, which runs as its worker does.
    std::unique_ptr<Preparation> prepare_helper(const engine::Subject& subject, const spec::Command& command,
                                                Preparation::Scope scope,
                                                std::vector<process::EnvVariable> variables,
                                                Preparation::Done done) const;

    // For `supctl exec`. It may block.
    Result<process::ExecDescription> for_exec(const engine::Subject& subject) const;

    // Connects descriptors 1 and 2 as the worker's `output` and `stderr` say.
    Result<OutputStreams> connect_output(const engine::Subject& subject, process::Launch& launch,
                                         ChildEnds& ends);

    // For `tty`: connects all three streams to a new terminal, but for a stderr that has a key of its own.
    Result<OutputStreams> connect_terminal(const engine::Subject& subject, process::Launch& launch,
                                           ChildEnds& ends, UniqueFd& slave);

    std::vector<logs::SavedStream> describe(OutputStreams streams) const;

private:
    struct OutputEnd;

    std::vector<process::EnvVariable> variables_of(const engine::Subject& subject,
                                                   std::vector<process::EnvVariable> of_hook = {}) const;
    Result<> set_program(const engine::Spawn& spawn, process::Launch& launch) const;
    Result<OutputEnd> open_output(const engine::Subject& subject, spec::Output output, int standard_fd,
                                  ChildEnds& ends);

    const Settings& settings_;
    const spec::Daemon& daemon_keys_;
    Preparation::Dependencies preparation_uses_;
    logs::Logs& logs_;
    bool can_run_itself_;
};

// Gives `launch` the reading end of a new pipe as descriptor `number`, and returns the writing end.
Result<UniqueFd> connect_input(int number, process::Launch& launch, ChildEnds& ends);

}  // namespace supd::daemon
