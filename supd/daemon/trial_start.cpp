#include "trial_start.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <climits>
#include <functional>
#include <map>
#include <memory>

#include "supd/base/location.hpp"
#include "supd/base/pseudo_terminal.hpp"
#include "supd/base/text.hpp"
#include "supd/config/command.hpp"
#include "supd/process/exec_context.hpp"
#include "supd/process/family_limits.hpp"
#include "supd/process/listen_sockets.hpp"

namespace supd::daemon {
namespace {

// The file must be writable, or else the nearest directory that exists, as supd makes the rest.
Result<> check_writable(std::string path, bool is_directory) {
    struct stat status {};
    for (; ::stat(path.c_str(), &status) < 0; is_directory = true) {
        if (errno != ENOENT || path.size() <= 1) return errno_error("cannot reach {}", path);
        path.resize(std::max<size_t>(path.rfind('/'), 1));
    }
    if (S_ISDIR(status.st_mode) != is_directory)
        return failure("{} is {} directory", path, is_directory ? "not a" : "a");
    if (::access(path.c_str(), W_OK) < 0) return errno_error("cannot write to {}", path);
    return {};
}

// A path that does not exist yet passes.
Result<> check_links(const std::string& path) {
    const Result<Location> location = locate_safely(path);
    return location || location.error().code != 0 ? Result<>{} : location.error();
}

// Only root can give a file away.
Result<> check_owner(const std::string& owner) {
    const Result<process::Account> account = process::find_account(owner);
    if (::geteuid() == 0 || !account || account->identity.uid == ::geteuid()) return {};
    return failure("only a supd that runs as root can give a file to {}", owner);
}

Result<> check_directory(const std::string& path) {
    if (Result<> links = check_links(path); !links) return links;
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) ? Result<>{}
                                                                         : check_writable(path, true);
}

Result<> check_log_file(const std::optional<spec::Output>& output, std::string_view instance) {
    if (!output || output->kind != spec::Output::Kind::file) return {};
    const std::string path = spec::for_instance(output->path, instance);
    Result<> outcome = output->has_permissions() || output->owner_only ? check_links(path) : Result<>{};
    if (outcome && !output->owner.empty()) outcome = check_owner(spec::for_instance(output->owner, instance));
    return outcome ? check_writable(path, false) : outcome;
}

// MAX_ARG_STRLEN of execve(2).
Result<> check_lengths(const process::Launch& launch) {
    const size_t limit = 32 * static_cast<size_t>(::getpagesize());
    for (const std::string& entry : launch.env) {
        if (entry.size() < limit) continue;
        return failure("the variable {} is longer than Linux's limit of {} bytes; give the program a file",
                       entry.substr(0, entry.find('=')), limit);
    }
    return {};
}

// A line such as "-Dname=value" is a variable too, so the file may load with its line left unjoined.
Result<> check_env_file(const spec::EnvFile& file, std::string_view instance) {
    const auto variables = process::read_env_file(file, instance);
    if (!variables) return variables.error();
    for (const auto& [name, value] : *variables) {
        if (!value.ends_with(" \\")) continue;
        return failure("in {}, the backslash at the end of {} is part of its value; join the lines",
                       spec::for_instance(file.path, instance), name);
    }
    return {};
}

// Until the first start, a working directory may be missing, or may not belong to the worker's user.
bool is_yet_to_be_made(const spec::ExecContext& exec, const std::string& directory) {
    return std::ranges::count(exec.directories, exec.directory, &spec::Directory::path) > 0 ||
           (spec::is_in_directories(exec, exec.directory) && ::access(directory.c_str(), F_OK) < 0);
}

Result<> check_socket(const spec::Listen& socket, const spec::ExecContext& exec, std::string_view instance) {
    Result<> outcome = process::ListenSockets::check(process::ListenSockets::key_of(socket, instance));
    const bool awaits_directory =
        !outcome && outcome.error().code == ENOENT &&
        spec::is_in_directories(exec, socket.address.substr(0, socket.address.rfind('/')));
    return awaits_directory ? Result<>{} : outcome;
}

// With no link in it, as far as it exists.
std::string real_path_of(const std::string& path) {
    if (const Result<Location> location = locate(path)) return location->real_path;
    const size_t slash = path.rfind('/');
    return slash == 0 || slash == std::string::npos
               ? path
               : real_path_of(path.substr(0, slash)) + path.substr(slash);
}

Result<> check_pid_file(const std::string& pid_file, const process::Confinement& confinement) {
    if (pid_file.empty() || !confinement.writable) return {};
    const std::string file = real_path_of(pid_file) + "/";
    for (const process::WritablePath& each : *confinement.writable) {
        std::string allowed = real_path_of(each.path);
        if (allowed.ends_with("/.")) allowed.pop_back();
        if (file.starts_with(allowed.ends_with('/') ? allowed : allowed + "/")) return {};
    }
    return failure("it may not write {}; add that file's directory to writable", printable(pid_file));
}

// This process's own cgroup says nothing, since a service would be started in another.
Result<> check_controller(const spec::Daemon& daemon, process::Controller controller) {
    if (daemon.cgroup == spec::CgroupUse::off)
        return failure(R"(it needs a cgroup, and [daemon] has cgroup = "off"; remove one of the two)");
    const Result<> offered = process::check_machine_has(controller);
    if (offered) return {};
    return failure(
        "{}; run supd where it has a writable cgroup v2, or limit its container or service instead",
        offered.error().message);
}

class Trial {
public:
    std::vector<config::Problem> start(const config::WorkerToTry& worker) {
        const spec::ExecContext& exec = worker.child.worker->exec_context;
        const std::string_view instance = worker.instance;
        std::vector<config::Problem> problems;
        const auto passes = [&](std::string_view key, const Result<>& outcome) {
            if (outcome) return true;
            const std::string& name = worker.child.name;
            const std::string what = key == "command" ? name + " cannot start"
                                                      : fmt::format("the {} of {} cannot work", key, name);
            problems.push_back({key, fmt::format("{}: {}", what, outcome.error().message)});
            return false;
        };
        passes("output", check_log_file(exec.output, instance));
        passes("stderr", check_log_file(exec.error_output, instance));
        if (exec.cpu_max != 0) passes("cpu_max", check_controller(worker.daemon, process::Controller::cpu));
        if (exec.processes_max != 0)
            passes("processes_max", check_controller(worker.daemon, process::Controller::pids));
        if (exec.tty) {
            if (const Result<PseudoTerminal> terminal = open_pseudo_terminal(); !terminal)
                passes("tty", terminal.error());
        }
        if (exec.scratch_state && !worker.daemon.state_dir.empty())
            passes("scratch_state", check_writable(worker.daemon.state_dir, true));
        for (const spec::Listen& socket : exec.listen) passes("listen", check_socket(socket, exec, instance));
        for (const spec::Directory& directory : exec.directories)
            passes("directories", check_directory(spec::for_instance(directory.path, instance)));
        for (const spec::EnvFile& file : exec.env_file) passes("env_file", check_env_file(file, instance));
        for (const auto& [name, path] : exec.secrets) {
            const Result<std::string> value = process::read_secret(name, spec::for_instance(path, instance));
            if (!value) passes("env", value.error());
        }

        Result<process::Launch> launch = process::make_launch(exec, instance, {});
        if (!launch && launch.error().code == ERANGE) passes("port_offset", launch.error());
        if (!launch) return problems;
        const auto ruleset = process::make_ruleset(launch->confinement);
        if (!ruleset) {
            passes("writable", ruleset.error());
            launch->confinement.writable.reset();
        } else {
            launch->ruleset = *ruleset;
        }
        passes("pid_file", check_pid_file(spec::for_instance(exec.pid_file, instance), launch->confinement));
        if (!worker.has_its_programs || !passes("env", check_lengths(*launch))) return problems;
        const bool awaits_directory = is_yet_to_be_made(exec, launch->directory);
        for (const auto& [key, command] : spec::commands_of(worker.child)) {
            if (command->through_shell && !passes(key, check_syntax(command->argv.at(2)))) continue;
            const std::string program = spec::for_instance(config::program_of(*command), instance);
            if (awaits_directory) continue;
            if (!passes(key, try_program(program, *launch, worker.search_path))) break;
        }
        return problems;
    }

private:
    // Returns the wait status.
    Result<int> run(process::Launch launch) {
        const Result<process::Child> child = spawner_.start(std::move(launch));
        if (!child) return child.error();
        int status = 0;
        ::waitpid(child->pid(), &status, 0);
        if (const Result<> outcome = child->outcome().value_or(Result<>{}); !outcome) return outcome.error();
        return status;
    }

    // Only PATH is kept of the variables, so that workers that are otherwise alike are tried once.
    Result<> try_program(const std::string& program, process::Launch launch, const std::string& search_path) {
        std::erase_if(launch.env, [](const std::string& entry) { return !entry.starts_with("PATH="); });
        if (launch.env.empty()) launch.set_env("PATH", search_path);
        if (Result<> set = process::set_arguments(launch, {program}); !set) return set;
        launch.is_trial = true;
        const process::Identity identity =
            launch.identity.value_or(process::Identity{::geteuid(), ::getegid()});
        std::string settings =
            fmt::format("{}\n{}\n{}\n{} {} {} {}", program, launch.env[0], launch.directory,
                        launch.has_secret_path, identity.uid, identity.gid, launch.nice.value_or(20));
        for (const spec::Limit& limit : launch.limits)
            settings += fmt::format(" {} {} {}", limit.name, limit.soft, limit.hard);
        const process::Confinement& confinement = launch.confinement;
        settings += fmt::format(" {} {} {} {}", launch.oom_score_adj.value_or(INT_MAX),
                                confinement.capabilities.value_or(~Capabilities{0}),
                                confinement.no_new_privileges, confinement.writable.has_value());
        const auto [tried, is_new] = programs_.try_emplace(std::move(settings));
        if (is_new) {
            if (const Result<int> status = run(std::move(launch)); !status) tried->second = status.error();
        }
        return tried->second;
    }

    // With -n, the shell reads the script and runs none of it.
    Result<> check_syntax(const std::string& script) {
        // Most scripts are only words and variables, and a tree may have thousands.
        if (script.starts_with("exec ") && script.find_first_of("\n&();<>`|") == std::string::npos) return {};
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) < 0) return errno_error("cannot make a pipe");
        const UniqueFd reader{ends[0]};
        const UniqueFd writer{ends[1]};
        const Result<int> status = run({.argv = {"/bin/sh", "-n", "-c", script, "/bin/sh"},
                                        .inherit = process::InheritEnv::nothing,
                                        .descriptors = {{STDERR_FILENO, writer.get()}}});
        if (!status) return status.error();
        if (*status == 0) return {};
        std::string said(512, '\0');
        said.resize(
            static_cast<size_t>(std::max<ssize_t>(::read(reader.get(), said.data(), said.size()), 0)));
        return failure(R"({}; for bash's syntax, write ["bash", "-c", "..."])",
                       said.substr(0, said.find('\n')));
    }

    process::Spawner spawner_;
    std::map<std::string, Result<>> programs_;
};

}  // namespace

config::Options check_options(bool in_container, Pipes pipes, config::Mode mode) {
    return {.warn = true,
            .pipes = pipes,
            .in_container = in_container,
            .try_start = std::bind_front(&Trial::start, std::make_shared<Trial>()),
            .mode = std::move(mode)};
}

}  // namespace supd::daemon
