#include "launcher.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "supd/base/current_directory.hpp"
#include "supd/base/journald.hpp"
#include "supd/base/text.hpp"
#include "supd/process/worker_files.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::daemon {

struct Launcher::OutputEnd {
    int fd = -1;  // none for /dev/null
    logs::StreamId stream = 0;
};

Launcher::Launcher(const Settings& settings, const spec::Daemon& daemon_keys, Preparation::Dependencies uses)
    : settings_(settings),
      daemon_keys_(daemon_keys),
      preparation_uses_(uses),
      logs_(uses.logs),
      can_run_itself_(::access(running_program, X_OK) == 0) {}

// A later one overrides an earlier one, so supd's own come last.
std::vector<process::EnvVariable> Launcher::variables_of(const engine::Subject& subject,
                                                         std::vector<process::EnvVariable> of_hook) const {
    const std::string_view instance = subject.instance();
    std::vector<process::EnvVariable> variables;
    variables.reserve(subject.env.size());
    for (const std::string& assignment : subject.env) variables.push_back(process::variable_of(assignment));
    std::ranges::move(of_hook, std::back_inserter(variables));
    variables.push_back({"SUPD_NAME", subject.name});
    if (!settings_.socket.empty()) variables.push_back({"SUPD_SOCKET", settings_.socket});
    if (!instance.empty()) variables.push_back({"SUPD_INSTANCE", std::string{instance}});
    return variables;
}

Result<> Launcher::set_program(const engine::Spawn& spawn, process::Launch& launch) const {
    const engine::Subject& subject = spawn.subject;
    if (!subject.spec->is_supervisor_process())
        return process::set_arguments(
            launch, spec::arguments_of(subject.spec->command, subject.instance(), spawn.args));
    launch.program = can_run_itself_ ? running_program : settings_.program;
    launch.argv = {settings_.program, "--socket", protocol::child_socket(settings_.keeper_pid, subject.name),
                   spec::for_instance(subject.worker().exec_context.tree_file, subject.instance())};
    launch.set_env(name_prefix_variable, settings_.name_prefix + subject.name + "/");
    launch.set_env(log_format_variable, name_of(settings_.log_format.value_or(daemon_keys_.log_format)));
    launch.set_env(journald::streams_variable, journald::own_streams());
    if (settings_.dev) launch.argv.emplace_back("--dev");
    const spec::ExecContext& exec = subject.worker().exec_context;
    if (exec.inherits_variables() && !exec.daemon_env.files.empty()) {
        std::vector<std::string> paths;
        paths.reserve(exec.daemon_env.files.size());
        for (const spec::EnvFile& file : exec.daemon_env.files) paths.push_back(file.path);
        launch.set_env(env_files_variable, join(paths, "\n"));
    }
    return {};
}

Result<process::Launch> Launcher::for_worker(const engine::Spawn& spawn) const {
    const engine::Subject& subject = spawn.subject;
    Result<process::Launch> launch =
        process::make_launch(subject.worker().exec_context, subject.instance(), variables_of(subject));
    if (const Result<> set = launch ? set_program(spawn, *launch) : Result<>{}; !set) return set.error();
    return launch;
}

std::unique_ptr<Preparation> Launcher::prepare_worker(const engine::Spawn& spawn,
                                                      Preparation::Done done) const {
    return std::make_unique<Preparation>(
        preparation_uses_, spawn.subject, Preparation::Scope::resources, variables_of(spawn.subject),
        [this, spawn, done = std::move(done)](Result<process::Launch> launch) {
            if (const Result<> set = launch ? set_program(spawn, *launch) : Result<>{}; !set)
                launch = set.error();
            done(std::move(launch));
        });
}

std::unique_ptr<Preparation> Launcher::prepare_helper(const engine::Subject& subject,
                                                      const spec::Command& command, Preparation::Scope scope,
                                                      std::vector<process::EnvVariable> variables,
                                                      Preparation::Done done) const {
    variables = variables_of(subject, std::move(variables));
    if (subject.pid != 0) variables.push_back({"SUPD_PID", std::to_string(subject.pid)});
    return std::make_unique<Preparation>(
        preparation_uses_, subject, scope, std::move(variables),
        [this, subject, argv = spec::arguments_of(command, subject.instance()),
         done = std::move(done)](Result<process::Launch> launch) {
            if (const Result<> set = launch ? process::set_arguments(*launch, argv) : Result<>{}; !set)
                launch = set.error();
            // It has none once its worker has been removed, or its state has been set aside.
            if (launch) std::ignore = preparation_uses_.resources.pass_scratch_directory(subject, *launch);
            done(std::move(launch));
        });
}

Result<process::ExecDescription> Launcher::for_exec(const engine::Subject& subject) const {
    const spec::ExecContext& exec = subject.worker().exec_context;
    Result<process::Launch> launch = process::make_launch(exec, subject.instance(), variables_of(subject));
    if (!launch) return launch.error();
    // The worker may never have started. If this fails, the command may be meant to find out why.
    std::ignore = process::make_directories(exec, subject.instance(), launch->identity);
    std::ignore = preparation_uses_.resources.pass_scratch_directory(subject, *launch);  // if it has one
    return process::ExecDescription{.env = process::environment_of(*launch),
                                    .has_secret_path = launch->has_secret_path,
                                    .directory = launch->directory,
                                    .default_directory = settings_.linked_directory.empty()
                                                             ? current_directory()
                                                             : settings_.linked_directory,
                                    .identity = launch->identity,
                                    .umask = launch->umask,
                                    .nice = launch->nice,
                                    .limits = launch->limits,
                                    .open_files = settings_.original_limit.soft,
                                    .oom_score_adj = launch->oom_score_adj,
                                    .confinement = launch->confinement};
}

Result<Launcher::OutputEnd> Launcher::open_output(const engine::Subject& subject, spec::Output output,
                                                  int standard_fd, ChildEnds& ends) {
    if (output.kind == spec::Output::Kind::null) return OutputEnd{};
    if (output.kind == spec::Output::Kind::inherit) {
        if (settings_.detach_fd < 0) return OutputEnd{standard_fd};
        output.kind = spec::Output::Kind::capture;  // a detached supd has no streams to give it
    }
    output.path = spec::for_instance(output.path, subject.instance());
    const auto same_as_ours =
        standard_fd == STDOUT_FILENO ? logs::StandardStream::out : logs::StandardStream::error;
    auto opened = subject.spec->is_supervisor_process() ? logs_.open_pass_through(subject.name, same_as_ours)
                                                        : logs_.open(subject.name, output, same_as_ours);
    if (!opened) return opened.error();
    return OutputEnd{ends.emplace_back(std::move(opened->write_end)).get(), opened->id};
}

Result<OutputStreams> Launcher::connect_output(const engine::Subject& subject, process::Launch& launch,
                                               ChildEnds& ends) {
    const spec::ExecContext& exec = subject.worker().exec_context;
    const Result<OutputEnd> out = open_output(subject, exec.output, STDOUT_FILENO, ends);
    if (!out) return out.error();
    const bool is_separate = exec.error_output || subject.spec->is_supervisor_process() ||
                             exec.output.kind == spec::Output::Kind::inherit;
    const Result<OutputEnd> error =
        is_separate ? open_output(subject, exec.error_output.value_or(exec.output), STDERR_FILENO, ends)
                    : OutputEnd{out->fd};
    if (!error) return error.error();
    if (out->fd >= 0) launch.descriptors.push_back({STDOUT_FILENO, out->fd});
    if (error->fd >= 0) launch.descriptors.push_back({STDERR_FILENO, error->fd});
    return OutputStreams{out->stream, error->stream};
}

Result<OutputStreams> Launcher::connect_terminal(const engine::Subject& subject, process::Launch& launch,
                                                 ChildEnds& ends, UniqueFd& slave) {
    const spec::ExecContext& exec = subject.worker().exec_context;
    spec::Output output = exec.output;
    output.path = spec::for_instance(output.path, subject.instance());
    Result<logs::OpenStream> opened = logs_.open_terminal(subject.name, output);
    if (!opened) return opened.error();
    slave = std::move(opened->write_end);
    // So that the worker can open it by name, as /dev/stdout.
    if (launch.identity) std::ignore = ::fchown(slave.get(), launch.identity->uid, static_cast<gid_t>(-1));
    const Result<OutputEnd> error = exec.error_output
                                        ? open_output(subject, *exec.error_output, STDERR_FILENO, ends)
                                        : OutputEnd{slave.get()};
    if (!error) return error.error();
    launch.descriptors.push_back({STDIN_FILENO, slave.get()});
    launch.descriptors.push_back({STDOUT_FILENO, slave.get()});
    if (error->fd >= 0) launch.descriptors.push_back({STDERR_FILENO, error->fd});
    // When the owner of a terminal exits, the kernel sends HUP to its process group. That could kill a daemon
    // that has just forked.
    launch.takes_terminal = exec.pid_file.empty();
    // supd's own TERM says nothing of the terminal that will attach, and nearly all can do what this one
    // does.
    const auto sets_term = [](const std::string& entry) { return entry.starts_with("TERM="); };
    if (std::ranges::none_of(launch.env, sets_term)) launch.set_env("TERM", "xterm-256color");
    return OutputStreams{opened->id, error->stream};
}

std::vector<logs::SavedStream> Launcher::describe(OutputStreams streams) const {
    std::vector<logs::SavedStream> described;
    for (const logs::StreamId id : {streams.out, streams.error}) {
        if (std::optional<logs::SavedStream> stream = logs_.describe(id))
            described.push_back(std::move(*stream));
    }
    return described;
}

Result<UniqueFd> connect_input(int number, process::Launch& launch, ChildEnds& ends) {
    std::array<int, 2> pipe{};
    if (::pipe2(pipe.data(), O_CLOEXEC) < 0) return errno_error("cannot make a pipe");
    ::fchmod(pipe[0], 0644);  // so that any user can open it by name, as /dev/stdin or /dev/fd/N
    ::fcntl(pipe[1], F_SETFL, O_NONBLOCK);
    launch.descriptors.push_back({number, ends.emplace_back(pipe[0]).get()});
    return UniqueFd{pipe[1]};
}

}  // namespace supd::daemon
