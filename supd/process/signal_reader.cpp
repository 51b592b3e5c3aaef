#include "supd/process/signal_reader.hpp"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>
#include <span>

namespace supd::process {
namespace {

// Each exit may cause a spawn, and a burst of exits must not keep the loop from its other work.
constexpr Duration max_batch_time = 2ms;
constexpr Duration cheap_wait_time = 100us;
constexpr Duration max_deferral = 50ms;

Duration cpu_time() {
    timespec used{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec};
}

sigset_t handled_signals() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&signals, fault);
    return signals;
}

// Such a signal can be ignored: the write that raised it also returned an error, which its caller handles.
bool is_own_failed_write(const ReceivedSignal& received) {
    return (received.signal == SIGPIPE || received.signal == SIGXFSZ) && received.sender == ::getpid();
}

}  // namespace

void block_signals_and_adopt_orphans() {
    const sigset_t signals = handled_signals();
    ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
    // Other signals are queued while blocked even if ignored, but an ignored CHLD discards exit statuses.
    std::signal(SIGCHLD, SIG_DFL);
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
}

Result<std::unique_ptr<SignalReader>> SignalReader::create(loop::Loop& loop, Handlers handlers) {
    const sigset_t signals = handled_signals();
    UniqueFd fd{::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
    if (!fd) return errno_error("cannot open a descriptor for signals");
    std::unique_ptr<SignalReader> reader{new SignalReader{loop, std::move(fd), std::move(handlers)}};
    auto watch = loop::Watch::create(loop, reader->signals_.get(), loop::readable,
                                     [self = reader.get()](unsigned) { self->read_signals(); });
    if (!watch) return watch.error();
    reader->watch_ = std::move(*watch);
    return reader;
}

void SignalReader::read_signals() {
    std::array<signalfd_siginfo, 8> infos;
    const ssize_t bytes = ::read(signals_.get(), infos.data(), sizeof infos);
    if (bytes <= 0) return;
    bool child_changed = false;
    bool sender_reaped = false;
    for (const signalfd_siginfo& info :
         std::span{infos}.first(static_cast<size_t>(bytes) / sizeof infos[0])) {
        const ReceivedSignal received{static_cast<int>(info.ssi_signo), static_cast<pid_t>(info.ssi_pid),
                                      info.ssi_code == SI_KERNEL};
        if (received.signal == SIGCHLD) {
            child_changed = true;
            // waitpid(-1) scans every child, so first reap the one that the signal names, which restarts it
            // sooner.
            if (received.sender > 0 && reap_one(received.sender)) sender_reaped = true;
        } else if (!is_own_failed_write(received)) {
            handlers_.signal(received);
        }
    }
    if (!child_changed) return;
    if (!sender_reaped || loop::now() >= defer_reap_until_) return reap();
    // Several exits can share one SIGCHLD, so the scan for the others is postponed, never skipped.
    deferred_reap_.start_at(defer_reap_until_);
    handlers_.batch_ended();
}

void SignalReader::reap() {
    deferred_reap_.stop();
    const Duration before = cpu_time();
    const Time end_of_batch = loop::now() + max_batch_time;
    int count = 0;
    bool is_cut_short = false;
    for (; !is_cut_short && reap_one(-1); ++count) is_cut_short = loop::now() >= end_of_batch;
    // If a scan was slow and found nothing, postpone the next. With a scan after each exit, stopping a large
    // tree in order would take quadratic time.
    const Duration wasted = count == 0 ? cpu_time() - before : 0s;
    defer_reap_until_ =
        wasted < cheap_wait_time ? Time{} : loop::now() + std::min<Duration>(20 * wasted, max_deferral);
    if (is_cut_short) ::raise(SIGCHLD);
    handlers_.batch_ended();
}

bool SignalReader::reap_one(pid_t pid) {
    int status = 0;
    const pid_t reaped = ::waitpid(pid, &status, WNOHANG | __WALL);
    if (reaped <= 0) return false;
    if (WIFSIGNALED(status)) {
        handlers_.reaped({reaped, 0, WTERMSIG(status)});
    } else {
        handlers_.reaped({reaped, WEXITSTATUS(status)});
    }
    return true;
}

}  // namespace supd::process
