#include "supd/process/exec_context.hpp"

#include <map>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/hash.hpp"

namespace supd::process {

Result<std::vector<EnvVariable>> read_env_file(const std::string& path) {
    const Result<std::string> text = read_file(path, bounds::env_file_bytes);
    if (!text) return text.error();
    return parse_dotenv(*text, path);
}

uint64_t digest_of(const std::vector<EnvVariable>& in_file, const spec::ExecContext& exec_context) {
    std::map<std::string_view, std::string_view> in_effect;
    for (const EnvVariable& variable : in_file) {
        if (!exec_context.env.contains(variable.name)) in_effect[variable.name] = variable.value;
    }
    std::string text;
    for (const auto& [name, value] : in_effect) text.append(name).append("=").append(value).push_back('\0');
    return stable_hash(text) | 1U;
}

Result<Launch> make_launch(const spec::ExecContext& exec_context, std::string_view instance,
                           const std::vector<EnvVariable>& from_supd) {
    Launch launch;
    const bool starts_clean = !exec_context.tree_file.empty() && !exec_context.user.empty();
    if (!exec_context.inherit_env || starts_clean) launch.inherit = InheritEnv::nothing;
    launch.directory = spec::for_instance(exec_context.directory, instance);
    launch.umask = exec_context.umask;
    launch.nice = exec_context.nice;
    launch.limits = exec_context.limits;

    std::map<std::string, std::string> env;
    if (!exec_context.user.empty()) {
        Result<Account> account = find_account(spec::for_instance(exec_context.user, instance));
        if (!account) return account.error();
        env = {{"HOME", account->home}, {"USER", account->name}, {"LOGNAME", account->name}};
        if (!is_own_identity(account->identity)) launch.identity = std::move(account->identity);
    }
    if (!exec_context.env_file.empty()) {
        auto variables = read_env_file(spec::for_instance(exec_context.env_file, instance));
        if (!variables) return variables.error();
        launch.env_file_digest = digest_of(*variables, exec_context);
        for (EnvVariable& variable : *variables) env[variable.name] = std::move(variable.value);
        launch.has_secret_path = env.contains("PATH") && !exec_context.env.contains("PATH");
    }
    for (const auto& [name, value] : exec_context.env) env[name] = spec::for_instance(value, instance);
    for (const auto& [name, value] : env) launch.env.emplace_back(name).append("=").append(value);
    for (const EnvVariable& variable : from_supd) launch.set_env(variable.name, variable.value);
    return launch;
}

void pass_descriptors(Launch& launch, const std::vector<NamedDescriptor>& passed) {
    if (passed.empty()) return;
    std::string names;
    int next = STDERR_FILENO + 1;
    for (const NamedDescriptor& each : passed) {
        launch.descriptors.push_back({next++, each.fd});
        names.append(each.name).append(":");
    }
    names.pop_back();
    launch.set_env("LISTEN_FDS", std::to_string(passed.size()));
    launch.set_env("LISTEN_FDNAMES", names);
    launch.own_pid_variables.emplace_back("LISTEN_PID");
}

}  // namespace supd::process
