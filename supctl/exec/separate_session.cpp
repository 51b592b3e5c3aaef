#include "separate_session.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>

#include "supd/base/unique_fd.hpp"
#include "supd/process/own_descriptors.hpp"
#include "terminal_relay.hpp"

namespace supctl {
namespace {

constexpr std::array relayed_signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

// TSTP is blocked and dropped, as it would suspend this process and leave the command running.
UniqueFd catch_signals() {
    sigset_t caught;
    ::sigemptyset(&caught);
    std::signal(SIGCHLD, SIG_DFL);
    for (const int number : {SIGCHLD, SIGWINCH, SIGCONT, SIGTSTP}) ::sigaddset(&caught, number);
    for (const int number : relayed_signals) {
        struct sigaction action {};
        if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
            ::sigaddset(&caught, number);
    }
    ::sigprocmask(SIG_BLOCK, &caught, nullptr);
    return UniqueFd{::signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK)};
}

// Returns the child's wait status.
int relay_until_exit(pid_t child, int signals, TerminalRelay& terminal) {
    while (true) {
        std::array<pollfd, 3> watched{
            {{signals, POLLIN, 0}, terminal.keyboard_poll(), terminal.master_poll()}};
        ::poll(watched.data(), watched.size(), -1);
        // Signals come first, so that the command has a new size before the keys that were typed after it.
        signalfd_siginfo received{};
        if (::read(signals, &received, sizeof received) < 0) {
            terminal.transfer(watched[1].revents != 0);
            continue;
        }
        const auto number = static_cast<int>(received.ssi_signo);
        if (number == SIGCHLD) {
            if (int status = 0; ::waitpid(child, &status, WNOHANG) == child) return status;
        } else if (number == SIGWINCH || number == SIGCONT) {
            terminal.follow_caller();
        } else if (number != SIGTSTP && ::kill(-child, number) < 0) {
            ::kill(child, number);  // it has yet to make its session
        }
    }
}

[[noreturn]] void end_as(int status) {
    constexpr int signal_status = 128;
    if (WIFEXITED(status)) ::_exit(WEXITSTATUS(status));
    sigset_t only;
    ::sigemptyset(&only);
    ::sigaddset(&only, WTERMSIG(status));
    std::signal(WTERMSIG(status), SIG_DFL);
    ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
    std::raise(WTERMSIG(status));
    ::_exit(signal_status + WTERMSIG(status));
}

}  // namespace

int first_terminal() {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO}) {
        if (::isatty(fd) == 1) return fd;
    }
    return -1;
}

Error run_in_separate_session(uid_t user, const std::function<Error()>& execute) {
    const UniqueFd signals = catch_signals();
    if (!signals) return errno_error("cannot catch signals");
    TerminalRelay terminal{first_terminal()};
    if (const Result<> opened = terminal.open(user); !opened) return opened.error();
    const pid_t child = ::fork();
    if (child < 0) return errno_error("cannot start the command");
    if (child == 0) {
        if (::setsid() < 0) return errno_error("cannot start a session");
        if (const Result<> entered = terminal.enter(); !entered) return entered.error();
        for (const int fd : process::inherited_descriptors()) {
            if (fd > STDERR_FILENO) ::close(fd);
        }
        return execute();
    }
    terminal.follow_caller();
    const int status = relay_until_exit(child, signals.get(), terminal);
    terminal.finish();
    end_as(status);
}

}  // namespace supctl
