#include "foreground.hpp"

#include "print_error.hpp"
#include "supd/process/leftovers.hpp"

namespace supd::daemon {
namespace {

constexpr int status_not_executable = 126;
constexpr int status_not_found = 127;
constexpr int status_of_signals = 128;

}  // namespace

Result<> ForegroundProcess::start(const std::vector<std::string>& argv, const std::string& socket) {
    process::Launch launch{.argv = argv, .inherit = process::InheritEnv::everything, .foreground = true};
    if (!socket.empty()) launch.set_env("SUPD_SOCKET", socket);
    const Result<Started> started = processes_.spawn(*this, 0, std::move(launch));
    if (!started) return started.error();
    started_ = *started;
    return {};
}

engine::ForegroundExited ForegroundProcess::exit_of_failed_start(const Error& error) {
    return {error.code == ENOENT ? status_not_found : status_not_executable};
}

void ForegroundProcess::signal(int signal) {
    // It fails only if COMMAND has become a user whom supd may not signal, and then nothing more can be done.
    if (started_) std::ignore = processes_.families.signal_main(started_->slot, signal);
}

void ForegroundProcess::sweep() {
    if (started_) processes_.families.sweep(started_->slot);
}

void ForegroundProcess::kill() {
    if (started_) processes_.families.kill(started_->slot);
}

void ForegroundProcess::restore(Started started) {
    started_ = started;
    processes_.claim(started.slot, *this, 0);
}

void ForegroundProcess::main_exited(uint32_t, const process::Exit& exit, bool family_remains) {
    process::reclaim_terminal(exit.pid);
    if (!family_remains) started_.reset();
    post_(engine::ForegroundExited{exit.signal != 0 ? status_of_signals + exit.signal : exit.code,
                                   family_remains});
}

void ForegroundProcess::family_exited(uint32_t) {
    started_.reset();
    post_(engine::ForegroundSwept{});
}

int run_command_alone(const std::vector<std::string>& argv) {
    const auto loop = loop::Loop::create();
    if (!loop) return print_error(loop.error());
    Processes processes{process::DaemonId::for_socket({}), std::nullopt};
    int status = exit_failure;
    std::optional<ForegroundProcess> command;
    loop::Timer kill_timer{**loop, [&] { command->kill(); }};
    const auto on_event = [&](const engine::Event& event) {
        const auto* exited = std::get_if<engine::ForegroundExited>(&event);
        if (exited != nullptr) status = exited->status;
        if (exited == nullptr || !exited->family_remains) return (*loop)->stop();
        command->sweep();
        kill_timer.start(spec::Shutdown{}.timeout);
    };
    command.emplace(on_event, processes);
    const Result<> reaping =
        processes.start_reaping(**loop, [&](const auto& received) { command->signal(received.signal); });
    if (!reaping) return print_error(reaping.error());
    if (const Result<> started = command->start(argv, {}); !started) {
        return print_error(started.error(), ForegroundProcess::exit_of_failed_start(started.error()).status);
    }
    (*loop)->run();
    process::terminate_pid_namespace();
    return status;
}

}  // namespace supd::daemon
