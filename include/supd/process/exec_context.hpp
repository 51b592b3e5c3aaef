#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "supd/process/dotenv.hpp"
#include "supd/process/spawn.hpp"
#include "supd/spec/worker.hpp"

namespace supd::process {

// Fills in a Launch, except for its argv and descriptors. The variables come from supd's environment, the
// user's HOME, USER and LOGNAME, `env_file`, `env` and `from_supd`; a later source overrides an earlier one.
// A supervisor process with a `user` inherits none of supd's. `identity` is left empty if supd is not root
// and already runs as that user.
Result<Launch> make_launch(const spec::ExecContext& exec_context, std::string_view instance,
                           const std::vector<EnvVariable>& from_supd);

struct NamedDescriptor {
    std::string name;
    int fd = -1;  // not owned
};

// Passes the descriptors as 3, 4, ... and sets LISTEN_FDS, LISTEN_FDNAMES and LISTEN_PID, unless there are
// none.
void pass_descriptors(Launch& launch, const std::vector<NamedDescriptor>& passed);

}  // namespace supd::process
