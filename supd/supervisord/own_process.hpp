#pragma once

#include <optional>

#include "supd/base/result.hpp"
#include "supd/import/process_settings.hpp"
#include "supd/process/identity.hpp"
#include "supd/spec/worker.hpp"

namespace supd::supervisord {

// Gives this process its user and its limits, and without `nodaemon` its directory and umask. The keeper, the
// daemon and the programs inherit them.
Result<> set_up_process(const importer::ProcessSettings& settings,
                        const std::optional<process::Identity>& user, const std::optional<spec::Output>& log);

}  // namespace supd::supervisord
