#include "supd/process/exec_context.hpp"

#include <map>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/hash.hpp"
#include "supd/base/location.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

constexpr uint32_t default_port = 5000;

// Those of the env files that `env` does not override, and the secrets.
Result<Variables> variables_from_files(const spec::ExecContext& exec_context, std::string_view instance) {
    Result<Variables> from_files = read_env_files(exec_context.env_file, instance);
    if (!from_files) return from_files;
    Variables in_effect = std::move(*from_files);
    std::erase_if(in_effect, [&](const auto& variable) { return exec_context.env.contains(variable.first); });
    for (const auto& [name, path] : exec_context.secrets) {
        Result<std::string> value = read_secret(name, spec::for_instance(path, instance));
        if (!value) return value.error();
        in_effect[name] = std::move(*value);
    }
    return in_effect;
}

uint64_t digest_for(const Variables& from_files, const spec::ExecContext& exec_context) {
    return exec_context.has_variables_in_files() ? digest_of(from_files) : 0;
}

Result<> fill_in(std::string& text, const Variables& daemon_variables) {
    Result<> outcome;
    if (!spec::has_env_reference(text)) return outcome;
    text = spec::replace_env_references(text, [&](const std::string& name) {
        if (const auto found = daemon_variables.find(name); found != daemon_variables.end())
            return found->second;
        outcome =
            failure("{} is no longer in the env_file of [daemon]; put it back, or use supctl reload", name);
        return std::string{};
    });
    return outcome;
}

Result<> add_port_offset(uint32_t offset, bool inherits, Variables& env) {
    const char* inherited = inherits ? std::getenv("PORT") : nullptr;
    std::string& port = env.try_emplace("PORT", inherited != nullptr ? inherited : "").first->second;
    const std::optional<uint32_t> base = port.empty() ? default_port : parse_number<uint32_t>(trim(port));
    if (!base || *base > UINT16_MAX - offset)
        return Error{
            fmt::format("PORT is not a number up to {}; correct it in the env_file or in supd's environment",
                        UINT16_MAX - offset),
            ERANGE};
    port = std::to_string(*base + offset);
    return {};
}

}  // namespace

uint64_t digest_of(const Variables& variables) {
    std::string text;
    for (const auto& [name, value] : variables) text.append(name).append("=").append(value).push_back('\0');
    return stable_hash(text) | 1U;
}

EnvVariable variable_of(const std::string& assignment) {
    const size_t equals = assignment.find('=');
    return {assignment.substr(0, equals), assignment.substr(equals + 1)};
}

Result<> set_arguments(Launch& launch, std::vector<std::string> argv) {
    if (!argv.empty() && spec::has_env_reference(argv.front())) {
        launch.shown_program = spec::replace_env_references(
            argv.front(), [](const std::string& name) { return fmt::format("${{env:{}}}", name); });
    }
    for (std::string& word : argv) {
        if (Result<> filled = fill_in(word, launch.daemon_variables); !filled) return filled;
    }
    launch.argv = std::move(argv);
    return {};
}

Result<Variables> read_env_files(const std::vector<spec::EnvFile>& files, std::string_view instance) {
    Variables in_effect;
    for (const spec::EnvFile& file : files) {
        Result<std::vector<EnvVariable>> variables = read_env_file(file, instance);
        if (!variables) return variables.error();
        for (auto& [name, value] : *variables) in_effect[name] = std::move(value);
    }
    return in_effect;
}

Result<std::vector<EnvVariable>> read_env_file(const spec::EnvFile& file, std::string_view instance) {
    const std::string path = spec::for_instance(file.path, instance);
    const Result<std::string> text = file.follows_any_link ? read_file(path, bounds::env_file_bytes)
                                                           : read_file_safely(path, bounds::env_file_bytes);
    if (text) return parse_dotenv(*text, path);
    // A directory named .env is a Python virtual environment.
    if (file.optional && (text.error().code == ENOENT || text.error().code == EISDIR))
        return std::vector<EnvVariable>{};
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
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (value->starts_with(byte_order_mark)) value->erase(0, byte_order_mark.size());
    if (value->ends_with('\n')) value->resize(value->size() - (value->ends_with("\r\n") ? 2 : 1));
    return value;
}

Result<uint64_t> digest_of_files(const spec::ExecContext& exec_context, std::string_view instance) {
    const Result<Variables> variables = variables_from_files(exec_context, instance);
    if (!variables) return variables.error();
    return digest_for(*variables, exec_context);
}

Result<Launch> make_launch(const spec::ExecContext& exec_context, std::string_view instance,
                           const std::vector<EnvVariable>& from_supd) {
    Launch launch;
    if (!exec_context.inherits_variables()) launch.inherit = InheritEnv::nothing;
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
        if (exec_context.user_env)
            env = {{"HOME", account->home}, {"USER", account->name}, {"LOGNAME", account->name}};
        if (!is_own_identity(account->identity)) launch.identity = std::move(account->identity);
    }
    Result<Variables> from_files = variables_from_files(exec_context, instance);
    if (!from_files) return from_files.error();
    launch.env_file_digest = digest_for(*from_files, exec_context);
    Result<Variables> of_daemon = read_env_files(exec_context.daemon_env.files);
    if (!of_daemon) return of_daemon.error();
    launch.daemon_variables = std::move(*of_daemon);
    // A supervisor process reads the files itself, so that it knows which values to hide.
    if (exec_context.inherits_variables() && exec_context.tree_file.empty()) {
        for (const auto& [name, value] : launch.daemon_variables) {
            if (std::getenv(name.c_str()) == nullptr && !exec_context.env.contains(name))
                env.try_emplace(name, value);
        }
    }
    launch.has_secret_path = from_files->contains("PATH") || env.contains("PATH");
    for (auto& [name, value] : *from_files) env[name] = std::move(value);
    for (const auto& [name, value] : exec_context.env) {
        launch.has_secret_path |= name == "PATH" && spec::has_env_reference(value);
        env[name] = spec::for_instance(value, instance);
        if (const Result<> filled = fill_in(env[name], launch.daemon_variables); !filled)
            return filled.error();
    }
    if (const std::optional<uint32_t> offset = exec_context.port_offset) {
        const Result<> added = add_port_offset(*offset, exec_context.inherits_variables(), env);
        if (!added) return added.error();
    }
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
