#include <sys/wait.h>

#include "print.hpp"
#include "supd/base/text.hpp"
#include "supd/keeper/keeper.hpp"
#include "supd/process/families.hpp"
#include "supd/process/foreground.hpp"
#include "supd/process/job_control.hpp"
#include "supd/process/strays.hpp"
#include "wait_for_signal.hpp"

namespace supd::keeper {
namespace {

// Most programs have exited by then, and supd adds nothing to their output.
constexpr Duration quiet_time_after_term = 2s;

int failed_start(const Error& error) {
    print(error.message);
    return process::shell_status(error);
}

class CommandRunner {
public:
    int run(const std::vector<std::string>& argv) {
        process::Launch launch = process::foreground_launch(argv);
        // A failed exec is reported at its exit, so supd need not wake for the exec.
        launch.may_overlap = true;
        const Result<process::Child> child = families_.start(slot, std::move(launch));
        if (!child) return failed_start(child.error());
        pid_ = child->pid();
        while (has_processes_) {
            const std::optional<siginfo_t> signal = wait_for_signal(std::min(kill_at_, say_at_));
            if (is_due(kill_at_)) families_.kill(slot);
            if (is_due(say_at_)) {
                print(fmt::format("passed TERM on to {} (pid {}), and still waiting for it to exit",
                                  printable(argv.front()), pid_));
            }
            if (signal) signal->si_signo == SIGCHLD ? children_changed(*child) : forward(signal->si_signo);
        }
        if (::getpid() == 1) process::terminate_strays(process::time_for_strays, print);
        return status_;
    }

private:
    static constexpr process::Slot slot = 0;

    static bool is_due(Time& time) {
        if (time == never || loop::now() < time) return false;
        time = never;
        return true;
    }

    void forward(int signal) {
        if (pid_ == 0) return;
        if (signal == SIGCONT) process::continue_command(pid_);
        if (signal == SIGTERM) say_at_ = std::min(say_at_, loop::now() + quiet_time_after_term);
        // It fails only if COMMAND has become a user whom supd may not signal, and nothing can help that.
        std::ignore = families_.signal_main(slot, signal);
    }

    void children_changed(const process::Child& child) {
        for (siginfo_t waited{};
             ::waitid(P_ALL, 0, &waited, WEXITED | WNOHANG | __WALL) == 0 && waited.si_pid != 0;) {
            const auto main = families_.reaped(waited.si_pid);
            if (!main) continue;
            const Result<> executed = child.outcome().value_or(Result<>{});
            status_ = executed ? process::shell_status(process::Exit::from(waited))
                               : failed_start(executed.error());
            process::reclaim_terminal(std::exchange(pid_, 0));
            has_processes_ = main->family_remains;
            families_.sweep(slot);
            kill_at_ = loop::now() + spec::Shutdown{}.timeout;
            say_at_ = never;
        }
        if (has_processes_) families_.batch_ended();
        if (const int signal = pid_ != 0 ? process::take_stop_signal(pid_) : 0)
            process::stop_with_command(pid_, signal);
    }

    bool has_processes_ = true;
    process::Spawner spawner_;
    process::Families families_{spawner_, process::DaemonId::for_socket({}), nullptr,
                                [this](process::Slot) { has_processes_ = false; }};
    pid_t pid_ = 0;  // until it has been reaped
    int status_ = 0;
    Time kill_at_ = never;
    Time say_at_ = never;
};

}  // namespace

int run_command(const std::vector<std::string>& argv) { return CommandRunner{}.run(argv); }

}  // namespace supd::keeper
