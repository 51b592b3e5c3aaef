#pragma once

#include <optional>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/process/family_tag.hpp"
#include "supd/process/identity.hpp"

// The files of the workers' notify sockets. Some clients, such as Ruby's, cannot use an abstract name. Both
// functions may block.
namespace supd::process {

// Binds a datagram socket in a directory of this supd's that `owner` can reach. `serial` is that of the run.
Result<UniqueFd> bind_notify_socket(const DaemonId& daemon_id, uint32_t serial,
                                    const std::optional<Identity>& owner);

void remove_notify_directories(const DaemonId& daemon_id);

}  // namespace supd::process
