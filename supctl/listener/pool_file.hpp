#pragma once

#include <functional>

#include "pool_state.hpp"
#include "supctl/client/exit_status.hpp"

namespace supctl::listener {

// Locks the file, and has `change` work on the state in it. A missing or damaged file holds a new state.
Result<> update_pool_file(const std::string& directory, const std::function<void(PoolState&)>& change);

}  // namespace supctl::listener
