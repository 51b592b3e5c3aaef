#include "ssh.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "output.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

constexpr int not_found_status = 127;
constexpr int ssh_failure_status = 255;

// The remote supctl enforces --timeout too, and its message says more. Give it time to arrive.
constexpr Duration ssh_grace_period = 2s;

// ssh passes this line to the remote user's shell.
std::string remote_command(const Invocation& invocation) {
    std::vector<std::string> words{"supctl", std::string{invocation.command->name}};
    for (const auto& [parameter, values] : invocation.arguments) {
        if (parameter->name == "--host") continue;
        for (const std::string& value : values) {
            if (parameter->is_option()) words.emplace_back(parameter->name);
            if (!parameter->is_option() || !parameter->value_name.empty()) words.push_back(value);
        }
    }
    if (!invocation.trailing.empty()) words.emplace_back("--");
    words.insert(words.end(), invocation.trailing.begin(), invocation.trailing.end());
    std::ranges::transform(words, words.begin(), shell_quote);
    return join(words, " ");
}

[[noreturn]] void exec_ssh(const Invocation& invocation, pid_t parent) {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (::getppid() != parent) ::_exit(ssh_failure_status);
    const bool is_interactive = ::tcgetpgrp(STDIN_FILENO) == ::getpgrp() && ::isatty(STDOUT_FILENO) == 1 &&
                                ::isatty(STDERR_FILENO) == 1;
    const char* without_terminal =
        invocation.command->runs_trailing || invocation.command->reads_stdin ? "-T" : "-nT";
    // Without the keep-alives, `monitor` would wait for ever on a machine that has lost its power.
    ::execlp("ssh", "ssh", is_interactive ? "-t" : without_terminal, "-oLogLevel=ERROR",
             "-oServerAliveInterval=10", "--", invocation.text("--host").c_str(),
             remote_command(invocation).c_str(), nullptr);
    print_diagnostic(errno_error("--host needs ssh, which cannot be run").message);
    ::_exit(static_cast<int>(ExitStatus::failed));
}

// `sigchld_set` holds SIGCHLD, which is blocked.
std::optional<int> await_status(pid_t child, const sigset_t& sigchld_set, Time deadline) {
    int status = 0;
    while (::waitpid(child, &status, WNOHANG) == 0) {
        const Duration left = deadline - std::chrono::steady_clock::now();
        if (left <= 0s) return std::nullopt;
        const timespec wait{left / 1s, (left % 1s).count()};
        ::sigtimedwait(&sigchld_set, nullptr, &wait);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : ssh_failure_status;
}

}  // namespace

Result<ExitStatus> run_on_host(const Invocation& invocation) {
    sigset_t sigchld_set;
    ::sigemptyset(&sigchld_set);
    ::sigaddset(&sigchld_set, SIGCHLD);
    std::signal(SIGCHLD, SIG_DFL);
    const pid_t self = ::getpid();
    const pid_t ssh = ::fork();
    if (ssh < 0) return errno_error("cannot start ssh");
    if (ssh == 0) exec_ssh(invocation, self);
    ::sigprocmask(SIG_BLOCK, &sigchld_set, nullptr);

    const std::string host = printable(invocation.text("--host"));
    const std::optional<int> status =
        await_status(ssh, sigchld_set, after(invocation.deadline, ssh_grace_period));
    if (!status) return with_exit_status(ExitStatus::timed_out, failure("{} did not answer in time", host));
    const bool has_any_status = invocation.command->runs_trailing || invocation.has("--wait");
    const int highest_status =
        has_any_status ? ssh_failure_status - 1 : static_cast<int>(ExitStatus::timed_out);
    if (*status <= highest_status) return static_cast<ExitStatus>(*status);
    if (*status == ssh_failure_status) {
        return with_exit_status(ExitStatus::no_daemon, failure("ssh could not reach {}, or lost it", host));
    }
    if (*status == not_found_status) {
        return with_exit_status(ExitStatus::no_daemon,
                                failure("{} has no supctl on its PATH; install it there", host));
    }
    return failure("supctl on {} ended with status {}", host, *status);
}

}  // namespace supctl
