#include "detach.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "supd/base/files.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/process/foreground.hpp"

namespace supd::daemon {
namespace {

volatile sig_atomic_t detached_pid = 0;
volatile sig_atomic_t passed_signal = 0;

// Whoever interrupts the wait does not want the tree to come up unseen. To supd, HUP would mean a reload.
void pass_on_stop_signals(pid_t child) {
    detached_pid = child;
    sigset_t signals;
    sigemptyset(&signals);
    struct sigaction action {};
    action.sa_flags = SA_RESTART;
    action.sa_handler = [](int signal) {
        passed_signal = signal;
        ::kill(detached_pid, signal == SIGHUP ? SIGTERM : signal);
    };
    for (const int signal : {SIGTERM, SIGINT, SIGQUIT, SIGHUP}) {
        struct sigaction inherited {};
        ::sigaction(signal, nullptr, &inherited);
        if (signal == SIGHUP && inherited.sa_handler == SIG_IGN) continue;  // nohup
        ::sigaction(signal, &action, nullptr);
        sigaddset(&signals, signal);
    }
    ::sigprocmask(SIG_UNBLOCK, &signals, nullptr);
}

// The child's descriptor shares its offset with this one.
void print_messages(int messages) {
    std::array<char, 4096> part{};
    ssize_t count = 0;
    for (off_t offset = 0; (count = ::pread(messages, part.data(), part.size(), offset)) > 0; offset += count)
        std::ignore = write_all(STDERR_FILENO, {part.data(), static_cast<size_t>(count)});
}

int wait_until_up(pid_t child, int pipe, int messages) {
    pass_on_stop_signals(child);
    char byte = 0;
    const bool is_up = ::read(pipe, &byte, 1) == 1 && passed_signal == 0;
    siginfo_t waited{};
    // It stays a zombie, so a late signal cannot reach another process.
    if (!is_up) ::waitid(P_PID, static_cast<id_t>(child), &waited, WEXITED | WNOWAIT);
    print_messages(messages);
    if (is_up) return 0;
    const int status = process::shell_status(process::Exit::from(waited));
    return status == 0 && passed_signal != 0 ? 128 + passed_signal : status;
}

void replace_by_null(std::initializer_list<int> descriptors) {
    const UniqueFd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
    for (const int fd : descriptors) ::dup2(null.get(), fd);
}

}  // namespace

Result<int> detach() {
    // A recovery keeps a descriptor that is not close-on-exec, and so does an upgrade.
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) < 0) return errno_error("cannot make a pipe");
    const UniqueFd reader{ends[0]};
    const UniqueFd messages{::memfd_create("supd-messages", MFD_CLOEXEC)};
    if (!messages) return errno_error("cannot make a file in memory (memfd_create)");
    const pid_t child = ::fork();
    if (child < 0) return errno_error("cannot make a process to detach");
    if (child > 0) {
        ::close(ends[1]);
        ::_exit(wait_until_up(child, reader.get(), messages.get()));
    }
    ::setsid();
    replace_by_null({STDOUT_FILENO});
    ::dup2(messages.get(), STDERR_FILENO);
    return ends[1];
}

// `detach_fd` stays open, so its number never comes to mean another file.
void let_caller_return(int detach_fd) {
    replace_by_null({STDIN_FILENO, STDERR_FILENO});
    std::ignore = write_all(detach_fd, "\n");
    replace_by_null({detach_fd});
}

}  // namespace supd::daemon
