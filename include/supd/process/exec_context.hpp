#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "supd/process/dotenv.hpp"
#include "supd/process/spawn.hpp"
#include "supd/spec/worker.hpp"

namespace supd::process {

// All of a Launch but its argv and descriptors. Each of these overrides those before it: supd's
// environment, the user's HOME, USER and LOGNAME, `env_file`, `env`, and `from_supd`.
// A supervisor process with a `user` inherits nothing. The identity is left out if supd has it already
// and is not root.
Result<Launch> launch_in(const spec::ExecContext& exec_context, std::string_view instance,
                         const std::vector<Variable>& from_supd);

struct NamedDescriptor {
    std::string name;
    int fd = -1;  // not owned
};

// Passes them from 3 upwards, with LISTEN_FDS, LISTEN_FDNAMES and LISTEN_PID. Does nothing for none.
void pass_descriptors(Launch& launch, const std::vector<NamedDescriptor>& passed);

}  // namespace supd::process
