#include "supd/keeper/keeper.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>

#include "handover.hpp"
#include "print.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/probes/notify.hpp"
#include "supd/process/job_control.hpp"
#include "supd/process/leftovers.hpp"
#include "supd/process/limits.hpp"
#include "supd/process/strays.hpp"
#include "wait_for_signal.hpp"

namespace supd::keeper {
namespace {

using process::DaemonWish;
using process::Exit;
using process::SharedState;

constexpr int exit_failure = 1;

// For a queue that is full, and for a new daemon while the system has no process to spare.
constexpr Duration retry_time = 1ms;
constexpr Duration long_retry_time = 50ms;

// A daemon that has said its last word can still have a thread that is stuck on a hung file system.
constexpr Duration time_for_daemon_to_exit = 2s;

bool has_keeper(const SharedState& shared) { return ::getppid() == shared.keeper_pid; }

// For the next daemon, which says why this one crashed.
void record_uncaught_exceptions(SharedState& shared) {
    static SharedState* target = nullptr;
    target = &shared;
    std::set_terminate([] {
        try {
            if (std::current_exception()) throw;
        } catch (const std::exception& error) {
            target->crash_message.assign(error.what());
        }
        std::abort();
    });
}

// False if the receiver's queue is full.
bool send_notifications(SharedState& shared) {
    for (; shared.notifications.size() > 0; shared.notifications.pop()) {
        const Result<> sent = probes::send_notification(shared.notify_socket, std::getenv("NOTIFY_SOCKET"),
                                                        shared.notifications.front().view());
        if (!sent && sent.error().is_shortage()) return false;
    }
    return true;
}

// Makes the keeper the OOM killer's last choice, where it has the right to. A daemon and its workers get the
// score that supd was started with.
class OomScore {
public:
    void protect() {
        const Result<std::string> score = read_file(path, 32);
        if (original_.empty() && score && *score != "-1000\n" && write("-999")) original_ = *score;
    }

    void restore() {
        if (!original_.empty()) write(std::exchange(original_, {}));
    }

private:
    static constexpr const char* path = "/proc/self/oom_score_adj";

    static bool write(std::string_view score) {
        const UniqueFd file{::open(path, O_WRONLY | O_CLOEXEC)};
        return file && write_all(file.get(), score);
    }

    std::string original_;
};

class Keeper {
public:
    Keeper(SharedState& shared, char** argv, const DaemonMain& daemon_main)
        : shared_(shared), argv_(argv), daemon_main_(daemon_main) {}

    int run() {
        // Before the first clone: opening a descriptor later would race with a new daemon closing stale ones.
        oom_score_.protect();
        for (bool is_first = true;; is_first = false) {
            const pid_t pid = clone_daemon(is_first);
            if (pid == 0) return be_daemon();
            if (pid < 0) return be_daemon_without_keeper();
            daemon_pid_ = pid;
            if (const std::optional<int> status = after_daemon(watch_daemon())) {
                send_notifications(shared_);
                if (shared_.keeper_pid == 1 && !shared_.has_terminated_strays)
                    process::terminate_strays(process::time_for_strays, print);
                return *status;
            }
        }
    }

private:
    // As fork(), but with one table of descriptors for both. Only the first call can fail.
    pid_t clone_daemon(bool is_first) {
        for (;;) {
#ifdef __s390__  // which has the first two arguments the other way round
            const auto pid = static_cast<pid_t>(::syscall(SYS_clone, 0, CLONE_FILES | SIGCHLD, 0, 0, 0));
#else
            const auto pid = static_cast<pid_t>(::syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0));
#endif
            if (pid >= 0 || is_first) return pid;
            if (const auto signal = wait_for_signal(loop::now() + long_retry_time)) forward(*signal);
            scan();  // a zombie counts against the limit on processes
        }
    }

    int be_daemon() {
        oom_score_.restore();
        ::prctl(PR_SET_PDEATHSIG, SIGCHLD);
        sigset_t abort;
        sigemptyset(&abort);
        sigaddset(&abort, SIGABRT);
        ::sigprocmask(SIG_UNBLOCK, &abort, nullptr);
        record_uncaught_exceptions(shared_);
        announce_exit(shared_, daemon_main_(shared_));
        return shared_.exit_status;
    }

    // qemu's user emulation, for one, cannot share descriptors between processes.
    int be_daemon_without_keeper() {
        print(errno_error(
                  "warning: supd will not survive a crash of its own, as it cannot make a second process")
                  .message);
        oom_score_.restore();
        return daemon_main_(shared_);
    }

    // Serves the daemon until it has exited, and returns how.
    Exit watch_daemon() {
        Time give_up_at = never;
        for (Time wake_at = wants_scan_ ? Time{} : never;;) {
            if (const std::optional<siginfo_t> signal = wait_for_signal(std::min(wake_at, give_up_at))) {
                signal->si_signo == SIGCHLD ? child_changed(*signal) : forward(*signal);
            }
            if (const int socket = shared_.new_control_socket.exchange(0)) ::listen(socket, SOMAXCONN);
            follow_stop_of_command();
            const Time now = loop::now();
            // A long scan would hold up the restart for an exit that has just been reported, so it is put off
            // once.
            const bool delays_restart = has_news_ && !throttle_.is_scan_cheap();
            if (wants_scan_ && now >= throttle_.next_scan() &&
                (!delays_restart || std::exchange(has_put_off_scan_, true)))
                scan();
            if (daemon_exit_) return *std::exchange(daemon_exit_, std::nullopt);
            if (std::exchange(has_news_, false)) ::kill(daemon_pid_, SIGCHLD);

            wake_at = send_notifications(shared_) ? never : now + long_retry_time;
            if (wants_scan_) wake_at = std::min(wake_at, std::max(throttle_.next_scan(), now + retry_time));
            if (shared_.wish == DaemonWish::exit)
                give_up_at = std::min(give_up_at, now + time_for_daemon_to_exit);
            if (now >= give_up_at) return {daemon_pid_, 0, SIGKILL};
        }
    }

    // COMMAND is the daemon's child, or after a recovery the keeper's own.
    void follow_stop_of_command() {
        const pid_t command = shared_.command_pid;
        const int reported = shared_.command_stop_signal.exchange(0);
        if (command == 0) return;
        if (const int signal = reported != 0 ? reported : process::take_stop_signal(command))
            process::stop_with_command(command, signal);
    }

    void forward(const siginfo_t& signal) {
        if (signal.si_signo == SIGCHLD || (signal.si_signo == SIGPIPE && signal.si_pid == shared_.keeper_pid))
            return;
        if (const pid_t command = shared_.command_pid; command != 0 && signal.si_signo == SIGCONT)
            process::continue_command(command);
        process::ForwardedSignal& forwarded = shared_.signals[signal.si_signo];
        forwarded.from_kernel = signal.si_code == SI_KERNEL;
        forwarded.sender = signal.si_pid;
        ++forwarded.received;
        has_news_ = true;
    }

    // The child that CHLD names is reported at once, but stays a zombie until the next scan. That keeps the
    // list of children as it is, so the daemon need read only its end; see OrphanList.
    void child_changed(const siginfo_t& signal) {
        wants_scan_ = true;
        const bool names_child = signal.si_code > 0 && std::ranges::count(reported_, signal.si_pid) == 0;
        if (const pid_t pid = names_child ? report_exit(P_PID, signal.si_pid) : 0) reported_.push_back(pid);
        // Several exits can share one CHLD, and a recovery must not wait for the next scan.
        if (daemon_pid_ != 0) report_exit(P_PID, daemon_pid_);
    }

    // Returns the pid of the child, which is still to be reaped, or 0.
    pid_t report_exit(idtype_t which, pid_t pid) {
        siginfo_t waited{};
        ::waitid(which, static_cast<id_t>(pid), &waited, WEXITED | WNOHANG | WNOWAIT | __WALL);
        if (waited.si_pid == 0) return 0;
        if (waited.si_pid == daemon_pid_) {
            daemon_exit_ = Exit::from(waited);
            reap(std::exchange(daemon_pid_, 0));
            wants_scan_ = true;
            return 0;
        }
        if (shared_.exits.is_full()) {
            wants_scan_ = true;
            return which == P_ALL && daemon_pid_ != 0 ? report_exit(P_PID, daemon_pid_) : 0;
        }
        shared_.exits.push(Exit::from(waited));
        has_news_ = true;
        return waited.si_pid;
    }

    void reap(pid_t pid) {
        ++shared_.reap_sequence;
        ::waitpid(pid, nullptr, WNOHANG | __WALL);
        ++shared_.reap_sequence;
        has_news_ = true;
    }

    void scan() {
        wants_scan_ = has_put_off_scan_ = false;
        for (const pid_t pid : std::exchange(reported_, {})) reap(pid);
        for (pid_t pid = -1; pid != 0;) {
            throttle_.begin_scan();
            pid = report_exit(P_ALL, 0);
            throttle_.end_scan(pid != 0);
            if (pid != 0) reap(pid);
        }
    }

    // Returns supd's exit status, or nothing if another daemon is to be started.
    std::optional<int> after_daemon(const Exit& exit) {
        switch (shared_.wish.exchange(DaemonWish::none)) {
        case DaemonWish::exit:
            if (exit.signal == 0) return exit.code;
            if (exit.signal != SIGKILL)
                print("its daemon has crashed while exiting, with the tree already stopped");
            return shared_.exit_status;
        case DaemonWish::upgrade: try_upgrade(); return std::nullopt;
        case DaemonWish::none: break;
        }
        if (shared_.is_past_crash_limit || shared_.journal == process::JournalState::lost) {
            print("its daemon has crashed, and cannot be recovered; stopping all the workers at once");
            process::terminate_descendants();
            return exit_failure;
        }
        const Time now = loop::now();
        std::erase_if(recoveries_, [&](Time time) { return now - time > bounds::recovery_period; });
        recoveries_.push_back(now);
        // The last daemon only stops the tree, which it can do in order.
        shared_.is_past_crash_limit = recoveries_.size() > bounds::recoveries;
        shared_.last_crash = exit;
        ++shared_.recoveries;
        return std::nullopt;
    }

    void try_upgrade() {
        for (const pid_t pid : std::exchange(reported_, {})) reap(pid);
        send_notifications(shared_);
        oom_score_.restore();
        execute_upgrade(shared_, argv_);
        shared_.upgrade_errno = errno;
        shared_.last_crash = {};
        oom_score_.protect();
    }

    SharedState& shared_;
    char** argv_;
    const DaemonMain& daemon_main_;
    OomScore oom_score_;
    pid_t daemon_pid_ = 0;
    std::optional<Exit> daemon_exit_;
    std::vector<pid_t> reported_;
    // Each scan that reaps makes the daemon read the whole list, which costs several times as much as a scan.
    process::ScanThrottle throttle_{100};
    bool wants_scan_ = true;  // after an upgrade, a CHLD may have been taken by the binary before
    bool has_put_off_scan_ = false;
    bool has_news_ = false;
    std::vector<Time> recoveries_;
};

}  // namespace

int run(char** argv, const DaemonMain& daemon_main) {
    void* memory =
        ::mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        print(errno_error("cannot map memory").message);
        return exit_failure;
    }
    SharedState& shared = *static_cast<SharedState*>(memory);
    shared.keeper_pid = ::getpid();
    receive_handover(shared);
    if (std::getenv("NOTIFY_SOCKET") != nullptr) {
        shared.notify_socket = std::max(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), 0);
    }
    // Once the table is shared, each doubling of it waits some milliseconds for the kernel's RCU.
    constexpr size_t usual_descriptors = 4000;
    process::grow_descriptor_table(usual_descriptors);
    return Keeper{shared, argv, daemon_main}.run();
}

bool has_died(const SharedState& shared) { return !has_keeper(shared) && ::getpid() != shared.keeper_pid; }

void announce_exit(SharedState& shared, int status) {
    shared.exit_status = status;
    shared.wish = DaemonWish::exit;
    if (has_keeper(shared)) ::kill(shared.keeper_pid, SIGCHLD);
}

void listen_as_keeper(SharedState& shared, int socket) {
    shared.new_control_socket = socket;
    if (has_keeper(shared)) ::kill(shared.keeper_pid, SIGCHLD);
}

bool notify(SharedState& shared, std::string_view assignment) {
    if (shared.notify_socket == 0) return true;
    if (shared.notifications.is_full()) return false;
    std::remove_cvref_t<decltype(shared.notifications.front())> message{};
    message.assign(assignment);
    shared.notifications.push(message);
    if (has_keeper(shared)) {
        ::kill(shared.keeper_pid, SIGCHLD);
    } else {
        send_notifications(shared);
    }
    return true;
}

Error upgrade(SharedState& shared, char** argv, const std::string& program) {
    shared.upgrade_program.assign(program);
    if (shared.keeper_pid != ::getpid()) {
        shared.wish = DaemonWish::upgrade;
        ::_exit(0);
    }
    execute_upgrade(shared, argv);
    shared.snapshot_fd = 0;
    return errno_error("cannot run {}", program);
}

}  // namespace supd::keeper
