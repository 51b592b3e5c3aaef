#pragma once

#include <vector>

#include "host.hpp"
#include "supd/process/exec_context.hpp"

// From a worker's spec to a process::Launch.
namespace supd::daemon {

// All but its descriptors.
Result<process::Launch> launch_of_worker(const Host& host, engine::NodeId id);

// A stop, probe or on_down command, which runs as its worker does.
Result<process::Launch> launch_of_errand(const Host& host, const engine::Node& worker,
                                         const spec::Command& command);

// The ends of pipes that a process is to have. supd closes its copies once it has been spawned.
using LentEnds = std::vector<UniqueFd>;

struct OutputStreams {
    logs::StreamId out = 0;
    logs::StreamId error = 0;  // 0 if it goes with `out`
};

// Connects descriptors 1 and 2 as the worker's `output` and `stderr` say.
Result<OutputStreams> connect_output(const Host& host, const engine::Node& worker, process::Launch& launch,
                                     LentEnds& lent);

// Gives `launch` the reading end of a new pipe as descriptor `number`, and returns the writing end.
Result<UniqueFd> connect_input(int number, process::Launch& launch, LentEnds& lent);

}  // namespace supd::daemon
