#include "main_command.hpp"

#include "complain.hpp"
#include "supd/process/leftovers.hpp"
#include "supd/spec/tree.hpp"

namespace supd::daemon {
namespace {

constexpr int status_not_executable = 126;
constexpr int status_not_found = 127;
constexpr int status_of_signals = 128;

}  // namespace

MainCommand::MainCommand(loop::Loop& loop, Processes& processes, loop::Callback ended)
    : processes_(processes),
      ended_(std::move(ended)),
      kill_timer_(loop, [this] { processes_.families.kill(command_slot); }) {
    processes.command = {
        .exited = [this](Slot, const process::Exit& exit, bool remains) { exited(exit, remains); },
        .emptied = [this](Slot) { emptied(); }};
}

Result<> MainCommand::start(const std::vector<std::string>& argv, const std::string& socket) {
    process::Launch launch{.argv = argv, .inherit = process::Inherit::everything, .foreground = true};
    if (!socket.empty()) launch.set_env("SUPD_SOCKET", socket);
    const Result<pid_t> pid = processes_.spawn(command_slot, std::move(launch));
    if (!pid) {
        status_ = pid.error().code == ENOENT ? status_not_found : status_not_executable;
        return pid.error();
    }
    pid_ = *pid;
    return {};
}

void MainCommand::pass_on(int signal) {
    // It fails only if COMMAND has become a user whom supd may not signal, and then nothing more can be done.
    std::ignore = processes_.families.signal_main(command_slot, signal);
}

void MainCommand::stop(Duration grace) {
    if (!is_being_ended()) {
        pass_on(SIGTERM);
        pass_on(SIGCONT);
    }
    kill_within(grace);
}

void MainCommand::kill_within(Duration grace) {
    kill_at_ = std::min(kill_at_, after(loop::now(), grace));
    kill_timer_.start_at(kill_at_);
}

void MainCommand::exited(const process::Exit& exit, bool family_remains) {
    status_ = exit.signal != 0 ? status_of_signals + exit.signal : exit.code;
    process::take_back_terminal(pid_);
    if (!family_remains) return emptied();
    processes_.families.sweep(command_slot);
    kill_within(spec::Shutdown{}.timeout);
}

void MainCommand::emptied() {
    kill_timer_.stop();
    pid_ = 0;
    ended_();
}

int run_command_alone(const std::vector<std::string>& argv) {
    const auto loop = loop::Loop::create();
    if (!loop) return complain(loop.error());
    Processes processes{process::DaemonId::for_socket({}), std::nullopt};
    MainCommand command{**loop, processes, [&] { (*loop)->stop(); }};
    const Result<> listening = processes.listen(
        **loop, [&](const process::ReceivedSignal& received) { command.pass_on(received.signal); });
    if (!listening) return complain(listening.error());
    if (const Result<> started = command.start(argv, {})) {
        (*loop)->run();
        process::end_namespace();
    } else {
        complain(started.error());
    }
    return command.status().value_or(exit_failure);
}

}  // namespace supd::daemon
