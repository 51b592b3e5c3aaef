#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "supd/process/dotenv.hpp"
#include "supd/process/spawn.hpp"
#include "supd/spec/worker.hpp"

namespace supd::process {

using Variables = std::map<std::string, std::string>;

// Fills in a Launch, except for its argv and descriptors. The variables come from `[daemon] env_file`, supd's
// environment, the user's HOME, USER and LOGNAME, `env_file`, `env` and `from_supd`; a later source overrides
// an earlier one. `identity` is left empty if it `is_own_identity`.
Result<Launch> make_launch(const spec::ExecContext& exec_context, std::string_view instance,
                           const std::vector<EnvVariable>& from_supd);

// From NAME=VALUE.
EnvVariable variable_of(const std::string& assignment);

// Sets its argv, with each spec::env_reference filled in from its `daemon_variables`.
Result<> set_arguments(Launch& launch, std::vector<std::string> argv);

// A later file overrides an earlier one.
Result<Variables> read_env_files(const std::vector<spec::EnvFile>& files, std::string_view instance = "");

// Tells whether variables have changed, without keeping them. It is never 0.
uint64_t digest_of(const Variables& variables);

// An optional file that does not exist has no variables.
Result<std::vector<EnvVariable>> read_env_file(const spec::EnvFile& file, std::string_view instance);

// The value of the variable `name`. No error shows any of it.
Result<std::string> read_secret(const std::string& name, const std::string& path);

// Tells whether the variables that a worker gets from files have changed, without keeping them. It is 0 only
// if the worker names no such file.
Result<uint64_t> digest_of_files(const spec::ExecContext& exec_context, std::string_view instance);

struct NamedDescriptor {
    std::string name;
    int fd = -1;  // not owned
};

// Passes the descriptors as 3, 4, ... and sets LISTEN_FDS, LISTEN_FDNAMES and LISTEN_PID, unless there are
// none.
void pass_descriptors(Launch& launch, const std::vector<NamedDescriptor>& passed);

}  // namespace supd::process
