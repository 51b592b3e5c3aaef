#pragma once

#include <map>
#include <string>

#include "supd/engine/ids.hpp"

// What `spawn` with an `owner` adds to the engine's state.
namespace supd::engine {

// It lasts until the instance leaves the tree, which may be some time after the owner's run has ended.
struct Ownership {
    Run run;                // of the owner
    std::string owner;      // its name, since the owner may leave the tree first
    Cause order = 0;        // that of the `spawn`
    bool is_linked = true;  // `unlink` undoes only this
    SUPD_FIELDS(run, owner, order, is_linked);
};

struct Owners {
    std::map<NodeId, Ownership> by_instance;
    // The instances of each owner, oldest first. They all belong to one run, since the next waits for them.
    std::map<std::string, std::map<Cause, NodeId>> by_owner;
    SUPD_FIELDS(by_instance, by_owner);
};

}  // namespace supd::engine
