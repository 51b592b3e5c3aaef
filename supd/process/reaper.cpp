#include "supd/process/reaper.hpp"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <span>

#include "supd/process/job_control.hpp"

namespace supd::process {
namespace {

// A burst of exits must not keep the loop from its other work.
constexpr Duration max_batch_time = 1ms;

// `pkill supd` and Ctrl-C reach both the keeper and the daemon within this time.
constexpr Duration pairing_time = 500ms;

Duration cpu_time() {
    timespec used{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec};
}

}  // namespace

sigset_t handled_signals() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&signals, fault);
    return signals;
}

void block_signals_and_adopt_orphans() {
    const sigset_t signals = handled_signals();
    ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
    // Other signals are queued while blocked even if ignored, but an ignored CHLD discards exit statuses.
    std::signal(SIGCHLD, SIG_DFL);
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void ScanThrottle::begin_scan() { cpu_before_ = cpu_time(); }

void ScanThrottle::end_scan(bool found_any) {
    constexpr Duration cheap_scan = 15us;
    constexpr Duration longest_pause = 50ms;
    if (found_any) return;
    const Duration wasted = cpu_time() - cpu_before_;
    next_scan_ = wasted < cheap_scan
                     ? Time{}
                     : loop::now() + std::min<Duration>(pause_factor_ * wasted, longest_pause);
}

Reaper::Reaper(loop::Loop& loop, SharedState& shared, UniqueFd signals, Handlers handlers)
    : shared_(shared),
      signals_(std::move(signals)),
      handlers_(std::move(handlers)),
      has_keeper_(shared.keeper_pid != ::getpid()),
      throttle_(20),
      deferred_scan_(loop, [this] { reap(); }) {}

Result<std::unique_ptr<Reaper>> Reaper::create(loop::Loop& loop, SharedState& shared, Handlers handlers) {
    const sigset_t signals = handled_signals();
    UniqueFd fd{::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
    if (!fd) return errno_error("cannot open a descriptor for signals");
    std::unique_ptr<Reaper> reaper{new Reaper{loop, shared, std::move(fd), std::move(handlers)}};
    auto watch =
        loop::Watch::create(loop, reaper->signals_.get(), loop::readable, [self = reaper.get()](unsigned) {
            self->read_signals();
            if (self->handlers_.before_other_work) self->handlers_.before_other_work();
        });
    if (!watch) return watch.error();
    reaper->watch_ = std::move(*watch);
    return reaper;
}

void Reaper::read_signals() {
    std::array<signalfd_siginfo, 8> infos;
    const ssize_t bytes = ::read(signals_.get(), infos.data(), sizeof infos);
    if (bytes <= 0) return;
    bool child_changed = false;
    bool is_explained = false;
    for (const signalfd_siginfo& info :
         std::span{infos}.first(static_cast<size_t>(bytes) / sizeof infos[0])) {
        const auto signal = static_cast<int>(info.ssi_signo);
        const auto sender = static_cast<pid_t>(info.ssi_pid);
        if (signal == SIGCHLD) {
            child_changed = true;
            is_explained |= reap_sender(info.ssi_code, sender);
            continue;
        }
        const bool is_from_own_write = (signal == SIGPIPE || signal == SIGXFSZ) && sender == ::getpid();
        const bool stops_keepers_job = has_keeper_ && sender == shared_.keeper_pid;
        if (!is_from_own_write && !stops_keepers_job)
            deliver({signal, info.ssi_code == SI_KERNEL, sender}, false);
    }
    if (!child_changed) return;
    report_stop_of_command();
    take_forwarded_signals();
    is_explained |= take_forwarded_exits();
    // Several exits can share one CHLD, so the scan for the others is never skipped. But it comes after the
    // replacement of this one has been spawned, and a costly one is postponed.
    if (is_explained && handlers_.before_other_work) handlers_.before_other_work();
    if (!is_explained || throttle_.is_scan_cheap()) return scan(is_explained);
    if (!deferred_scan_.is_running()) deferred_scan_.start_at(throttle_.next_scan());
}

// Each batch costs a look for orphans, which after an upgrade walks past every worker. So an exit gets just
// one.
bool Reaper::reap_sender(int code, pid_t sender) {
    const bool has_exited = sender > 0 && (code == CLD_EXITED || code == CLD_KILLED || code == CLD_DUMPED);
    if (!has_exited) {
        if (handlers_.before_reaping && sender != shared_.keeper_pid) handlers_.before_reaping();
        return false;
    }
    handlers_.batch_began();
    const bool found = reap_one(sender);
    handlers_.batch_ended();
    return found;
}

void Reaper::deliver(const ReceivedSignal& received, bool was_forwarded) {
    Unpaired& earlier = unpaired_[received.signal];
    const Time now = loop::now();
    if (now > earlier.until) earlier.count = 0;
    if (earlier.count > 0 && earlier.was_forwarded != was_forwarded) {
        --earlier.count;
        return;
    }
    earlier = {was_forwarded, earlier.count + 1, now + pairing_time};
    handlers_.signal(received);
}

void Reaper::take_forwarded_signals() {
    for (int signal = 1; signal < NSIG; ++signal) {
        ForwardedSignal& forwarded = shared_.signals[signal];
        for (uint32_t left = forwarded.received - forwarded.handled; left > 0; --left) {
            // A crash just here repeats a signal rather than losing it, but a second INT would kill the tree.
            if (signal == SIGINT) ++forwarded.handled;
            deliver({signal, forwarded.from_kernel, forwarded.sender}, true);
            if (signal != SIGINT) ++forwarded.handled;
        }
    }
}

// Only the keeper stops with COMMAND, so the tree is still supervised after Ctrl-Z.
void Reaper::report_stop_of_command() {
    const pid_t command = shared_.command_pid;
    const int signal = has_keeper_ && command != 0 ? take_stop_signal(command) : 0;
    if (signal == 0) return;
    shared_.command_stop_signal = signal;
    ::kill(shared_.keeper_pid, SIGCHLD);
}

bool Reaper::take_forwarded_exits() {
    uint32_t left = shared_.exits.size();
    if (left == 0) return false;
    handlers_.batch_began();
    const Time end_of_batch = loop::now() + max_batch_time;
    for (; left > 0 && loop::now() < end_of_batch; --left) {
        handlers_.reaped(shared_.exits.front());
        shared_.exits.pop();
    }
    handlers_.batch_ended();
    if (left > 0) ::raise(SIGCHLD);
    return true;
}

void Reaper::reap() { scan(false); }

void Reaper::scan(bool has_ended_batch) {
    deferred_scan_.stop();
    hand_over_reaped();
    take_forwarded_exits();
    throttle_.begin_scan();
    const Time end_of_batch = loop::now() + max_batch_time;
    bool found_any = false;
    bool is_cut_short = false;
    while (!is_cut_short && reap_one(0)) {
        found_any = true;
        is_cut_short = loop::now() >= end_of_batch;
    }
    throttle_.end_scan(found_any);
    if (is_cut_short) ::raise(SIGCHLD);
    if (found_any || !has_ended_batch) handlers_.batch_ended();
    take_forwarded_signals();
    if (has_keeper_ && ::getppid() != shared_.keeper_pid) {
        has_keeper_ = false;
        while (take_forwarded_exits()) {
        }
        handlers_.keeper_died();
    }
}

// `pid` is 0 for any child.
bool Reaper::reap_one(pid_t pid) {
    ::waitid(pid == 0 ? P_ALL : P_PID, static_cast<id_t>(pid), &shared_.reaped, WEXITED | WNOHANG | __WALL);
    const bool found = shared_.reaped.si_pid != 0;
    hand_over_reaped();
    return found;
}

void Reaper::hand_over_reaped() {
    if (shared_.reaped.si_pid == 0) return;
    handlers_.reaped(Exit::from(shared_.reaped));
    shared_.reaped.si_pid = 0;
}

}  // namespace supd::process
