#include "remote.hpp"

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

// The far supctl keeps the deadline too, and its account of a timeout is the better one.
constexpr Duration allowance_for_ssh = 2s;

// ssh hands this to the far user's shell.
std::string remote_command(const Call& call) {
    std::vector<std::string> words{"supctl", std::string{call.command->name}};
    for (const auto& [parameter, values] : call.arguments) {
        if (parameter->name == "--host") continue;
        for (const std::string& value : values) {
            if (parameter->is_option()) words.emplace_back(parameter->name);
            if (!parameter->is_option() || !parameter->value.empty()) words.push_back(value);
        }
    }
    if (!call.rest.empty()) words.emplace_back("--");
    words.insert(words.end(), call.rest.begin(), call.rest.end());
    std::ranges::transform(words, words.begin(), shell_quote);
    return join(words, " ");
}

[[noreturn]] void become_ssh(const Call& call, pid_t parent) {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (::getppid() != parent) ::_exit(ssh_failure_status);
    const bool is_interactive = ::tcgetpgrp(STDIN_FILENO) == ::getpgrp() && ::isatty(STDOUT_FILENO) == 1 &&
                                ::isatty(STDERR_FILENO) == 1;
    // Without the keep-alives, `monitor` would wait for ever on a machine that has lost its power.
    ::execlp("ssh", "ssh", is_interactive ? "-t" : "-nT", "-oLogLevel=ERROR", "-oServerAliveInterval=10",
             "--", call.text("--host").c_str(), remote_command(call).c_str(), nullptr);
    complain(errno_error("--host needs ssh, which cannot be run").message);
    ::_exit(static_cast<int>(Exit::failed));
}

// `child_ends` holds SIGCHLD, which is blocked.
std::optional<int> await_status(pid_t child, const sigset_t& child_ends, Time deadline) {
    int status = 0;
    while (::waitpid(child, &status, WNOHANG) == 0) {
        const Duration left = deadline - std::chrono::steady_clock::now();
        if (left <= 0s) return std::nullopt;
        const timespec wait{left / 1s, (left % 1s).count()};
        ::sigtimedwait(&child_ends, nullptr, &wait);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : ssh_failure_status;
}

}  // namespace

Result<Exit> run_on_host(const Call& call) {
    sigset_t child_ends;
    ::sigemptyset(&child_ends);
    ::sigaddset(&child_ends, SIGCHLD);
    std::signal(SIGCHLD, SIG_DFL);
    const pid_t self = ::getpid();
    const pid_t ssh = ::fork();
    if (ssh < 0) return errno_error("cannot start ssh");
    if (ssh == 0) become_ssh(call, self);
    ::sigprocmask(SIG_BLOCK, &child_ends, nullptr);

    const std::string host = printable(call.text("--host"));
    const std::optional<int> status = await_status(ssh, child_ends, after(call.deadline, allowance_for_ssh));
    if (!status) return with_exit(Exit::timed_out, failure("{} did not answer in time", host));
    if (*status <= static_cast<int>(Exit::timed_out)) return static_cast<Exit>(*status);
    if (*status == ssh_failure_status) {
        return with_exit(Exit::no_daemon, failure("ssh could not reach {}, or lost it", host));
    }
    if (*status == not_found_status) {
        return with_exit(Exit::no_daemon, failure("{} has no supctl on its PATH; install it there", host));
    }
    return failure("supctl on {} ended with status {}", host, *status);
}

}  // namespace supctl
