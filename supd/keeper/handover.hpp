#pragma once

#include "supd/process/shared_state.hpp"

// What one keeper passes to the binary that it executes in an upgrade. It goes by environment variables,
// which every later release must read.
namespace supd::keeper {

// Returns only if the exec has failed, with errno set and `shared` still good.
void execute_upgrade(process::SharedState& shared, char** argv);

void receive_handover(process::SharedState& shared);

}  // namespace supd::keeper
