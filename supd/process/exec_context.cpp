#include "supd/process/exec_context.hpp"

#include <map>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/hash.hpp"
#include "supd/base/location.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

using Variables = std::map<std::string, std::string>;

// Those of the env files that `env` does not override, and the secrets.
Result<Variables> variables_from_files(const spec::ExecContext& exec_context, std::string_view instance) {
    Variables in_effect;
    for (const spec::EnvFile& file : exec_context.env_file) {
        Result<std::vector<EnvVariable>> variables = read_env_file(file, instance);
        if (!variables) return variables.error();
        for (auto& [name, value] : *variables) {
            if (!exec_context.env.contains(name)) in_effect[name] = std::move(value);
        }
    }
    for (const auto& [name, path] : exec_context.secrets) {
        Result<std::string> value = read_secret(name, spec::for_instance(path, instance));
        if (!value) return value.error();
        in_effect[name] = std::move(*value);
    }
    return in_effect;
}

uint64_t digest_of(const Variables& from_files, const spec::ExecContext& exec_context) {
    if (!exec_context.has_variables_in_files()) return 0;
    std::string text;
    for (const auto& [name, value] : from_files) text.append(name).append("=").append(value).push_back('\0');
    return stable_hash(text) | 1U;
}

}  // namespace

Result<std::vector<EnvVariable>> read_env_file(const spec::EnvFile& file, std::string_view instance) {
    const std::string path = spec::for_instance(file.path, instance);
    const Result<std::string> text = file.follows_any_link ? read_file(path, bounds::env_file_bytes)
                                                           : read_file_safely(path, bounds::env_file_bytes);
    if (text) return parse_dotenv(*text, path);
    if (file.optional && text.error().code == ENOENT) return std::vector<EnvVariable>{};
    return text.error();
}

Result<std::string> read_secret(const std::string& name, const std::string& path) {
    Result<std::string> value = read_file_safely(path, bounds::env_file_bytes);
    if (value && value->find('\0') != std::string::npos) {
        value = failure("{} has a NUL byte, which no variable can hold; give the program the file's path",
                        printable(path));
    }
    if (!value)
        return Error{fmt::format("the variable {}: {}", printable(name), value.error().message),
                     value.error().code};
    if (value->ends_with('\n')) value->pop_back();
    return value;
}

Result<uint64_t> digest_of_files(const spec::ExecContext& exec_context, std::string_view instance) {
    const Result<Variables> variables = variables_from_files(exec_context, instance);
    if (!variables) return variables.error();
    return digest_of(*variables, exec_context);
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
    launch.oom_score_adj = exec_context.oom_score_adj;
    Result<Confinement> confinement = confinement_of(exec_context, instance);
    if (!confinement) return confinement.error();
    launch.confinement = std::move(*confinement);

    Variables env;
    if (!exec_context.user.empty()) {
        Result<Account> account = find_account(spec::for_instance(exec_context.user, instance));
        if (!account) return account.error();
        env = {{"HOME", account->home}, {"USER", account->name}, {"LOGNAME", account->name}};
        if (!is_own_identity(account->identity)) launch.identity = std::move(account->identity);
    }
    Result<Variables> from_files = variables_from_files(exec_context, instance);
    if (!from_files) return from_files.error();
    launch.env_file_digest = digest_of(*from_files, exec_context);
    launch.has_secret_path = from_files->contains("PATH");
    for (auto& [name, value] : *from_files) env[name] = std::move(value);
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
