#pragma once

#include <chrono>
#include <map>

#include "supd/engine/state.hpp"
#include "supd/spec/diff.hpp"

// A worker reads its env files and secrets only when it starts, so a reload tells which workers have outdated
// variables.
namespace supd::daemon {

struct EnvFileUse {
    std::string name;
    spec::ChildPtr spec;
    std::string instance;
    uint64_t digest = 0;  // 0 if release 1.0.0 started it, and then only the times can be compared
    std::chrono::system_clock::time_point started;
    std::string files;  // in words: those that seem to have changed
    std::string error;  // why one cannot be loaded any more
};

// `digests` has those of the running workers that know theirs.
std::vector<EnvFileUse> env_file_uses(const engine::State& state,
                                      const std::map<engine::NodeId, uint64_t>& digests);

// Reads the files, so it may block.
std::vector<EnvFileUse> outdated_among(std::vector<EnvFileUse> uses);

// Leaves out the workers that these changes stop anyway.
void drop_stopped_by(const std::vector<spec::Change>& changes, std::vector<EnvFileUse>& outdated);

// One line for each change. None shows a value.
std::vector<std::string> describe(const std::vector<EnvFileUse>& outdated);

}  // namespace supd::daemon
