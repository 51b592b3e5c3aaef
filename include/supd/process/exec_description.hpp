#pragma once

#include <optional>
#include <string>
#include <vector>

#include "supd/base/fields.hpp"
#include "supd/process/confinement.hpp"
#include "supd/process/identity.hpp"
#include "supd/spec/worker.hpp"

namespace supd::process {

// What supd tells `supctl exec` of a worker's Launch. supctl need not trust it, since it first gives up every
// privilege that this supd lacks.
struct ExecDescription {
    std::vector<std::string> env;  // all of it
    bool has_secret_path = false;
    std::string directory;
    std::string default_directory;  // supd's own, which it enters before it changes the user
    std::optional<Identity> identity;
    std::optional<uint32_t> umask;
    std::optional<int> nice;
    std::vector<spec::Limit> limits;
    uint64_t open_files = 0;  // the soft limit that supd was started with
    std::optional<int> oom_score_adj;
    Confinement confinement;

    SUPD_FIELDS(env, has_secret_path, directory, default_directory, identity, umask, nice, limits, open_files,
                oom_score_adj, confinement);
};

}  // namespace supd::process
