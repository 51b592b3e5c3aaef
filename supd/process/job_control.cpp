#include "supd/process/job_control.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "proc.hpp"

namespace supd::process {
namespace {

// Among the standard streams; -1 if there is none.
int controlling_terminal() {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
        if (::tcgetpgrp(fd) > 0) return fd;
    }
    return -1;
}

// The kernel discards the signal if no shell is there to continue the group, and this then returns at once.
void stop_own_group(int signal) {
    if (::getpid() == 1) return;  // which cannot be stopped, though the rest of its group could be
    sigset_t just_this;
    sigemptyset(&just_this);
    sigaddset(&just_this, signal);
    ::kill(0, signal);
    ::sigprocmask(SIG_UNBLOCK, &just_this, nullptr);
    ::sigprocmask(SIG_BLOCK, &just_this, nullptr);
}

}  // namespace

int take_stop_signal(pid_t command) {
    siginfo_t waited{};
    ::waitid(P_PID, static_cast<id_t>(command), &waited, WSTOPPED | WNOHANG);
    return waited.si_pid != 0 ? waited.si_status : 0;
}

void stop_with_command(pid_t command, int signal) {
    const int terminal = controlling_terminal();
    if (terminal < 0) return;
    const pid_t foreground = ::tcgetpgrp(terminal);
    const bool wants_terminal = signal == SIGTTIN || signal == SIGTTOU;
    // `fg` sends no CONT to a job that is running, so this is the first sign of it.
    if (wants_terminal && (foreground == ::getpgrp() || foreground == command))
        return continue_command(command);
    // Whoever sends STOP to a process in the background will send CONT to that process too.
    if (signal == SIGSTOP && foreground != command) return;
    stop_own_group(signal == SIGSTOP ? SIGTSTP : signal);
    if (signal == SIGTSTP) continue_command(command);  // with no shell, Ctrl-Z has no effect
}

void continue_command(pid_t command) {
    const int terminal = controlling_terminal();
    if (terminal < 0) return;
    if (::tcgetpgrp(terminal) == ::getpgrp()) ::tcsetpgrp(terminal, command);
    ::kill(-command, SIGCONT);
}

std::vector<pid_t> ancestors_in_session(pid_t pid) {
    const pid_t session = ::getsid(pid);
    std::vector<pid_t> ancestors;
    for (auto each = proc_is_ours() ? find_process(pid) : std::nullopt;
         each && each->parent > 0 && ::getsid(each->parent) == session; each = find_process(each->parent)) {
        ancestors.push_back(each->parent);
    }
    return ancestors;
}

}  // namespace supd::process
