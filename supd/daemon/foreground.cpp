#include "foreground.hpp"

#include "supd/engine/policy.hpp"
#include "supd/process/exec_context.hpp"
#include "supd/process/foreground.hpp"

namespace supd::daemon {

void ForegroundProcess::start(const std::vector<std::string>& argv, const std::string& socket,
                              const std::vector<spec::EnvFile>& env_files) {
    const auto run_with = [this, argv, socket](const Result<process::Variables>& variables) {
        reading_env_files_ = {};
        if (!variables) return exec_failed(0, Error{variables.error().message});
        process::Launch launch = process::foreground_launch(argv);
        for (const auto& [name, value] : *variables) {
            if (std::getenv(name.c_str()) != nullptr) continue;
            launch.set_env(name, value);
            launch.has_secret_path |= name == "PATH";
        }
        if (!socket.empty()) launch.set_env("SUPD_SOCKET", socket);
        spawn(std::move(launch));
    };
    if (env_files.empty()) return run_with(process::Variables{});
    reading_env_files_ = loop::BlockingCall::start(
        loop_, [env_files] { return process::read_env_files(env_files); }, run_with);
}

// It then counts as ended by that signal.
bool ForegroundProcess::cancel_start(int signal) {
    if (!reading_env_files_) return false;
    reading_env_files_ = {};
    post_(engine::ForegroundExited{128 + signal});
    return true;
}

void ForegroundProcess::spawn(process::Launch launch) {
    logs_.flush();
    const Result<Started> started = processes_.spawn(*this, 0, std::move(launch), {record::Foreground{}});
    if (!started) return exec_failed(0, started.error());
    started_ = *started;
    shared_.command_pid = started->pid;
}

void ForegroundProcess::exec_failed(uint32_t, const Error& error) {
    started_.reset();
    shared_.command_pid = 0;
    logs_.log(error.message, {logs::Level::error});
    post_(engine::ForegroundExited{process::shell_status(error)});
}

void ForegroundProcess::signal(int signal) {
    if ((engine::is_shutdown_signal(signal) || signal == SIGHUP) && cancel_start(signal)) return;
    // It fails only if COMMAND has become a user whom supd may not signal, and then nothing more can be done.
    if (started_) std::ignore = processes_.families.signal_main(started_->slot, signal);
}

void ForegroundProcess::sweep() {
    if (started_) processes_.families.sweep(started_->slot);
}

void ForegroundProcess::kill() {
    if (!cancel_start(SIGKILL) && started_) processes_.families.kill(started_->slot);
}

void ForegroundProcess::restore(Started started, bool is_running) {
    shared_.command_pid = is_running ? started.pid : 0;
    started_ = started;
    processes_.claim(started.slot, *this, 0);
}

void ForegroundProcess::main_exited(uint32_t, const process::Exit& exit, bool family_remains) {
    shared_.command_pid = 0;
    process::reclaim_terminal(exit.pid);
    if (!family_remains) started_.reset();
    post_(engine::ForegroundExited{process::shell_status(exit), family_remains});
}

void ForegroundProcess::family_exited(uint32_t) {
    started_.reset();
    post_(engine::ForegroundSwept{});
}

}  // namespace supd::daemon
