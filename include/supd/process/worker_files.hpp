#pragma once

#include <optional>
#include <string_view>

#include "supd/base/result.hpp"
#include "supd/process/identity.hpp"
#include "supd/spec/worker.hpp"

// What supd makes in the file system for a worker's user. Each call may block, and follows no link that
// another user could have planted.
namespace supd::process {

// Makes the worker's `directories`. `identity` is that of its Launch.
Result<> make_directories(const spec::ExecContext& exec_context, std::string_view instance,
                          const std::optional<Identity>& identity);

// Gives a log file its `mode` and `owner`, and creates it if need be. A pipe or a device is left as it is.
Result<> set_log_permissions(const spec::Output& file);

}  // namespace supd::process
