#include <sys/wait.h>

#include "supd/base/files.hpp"
#include "supd/keeper/keeper.hpp"
#include "supd/process/families.hpp"
#include "supd/process/foreground.hpp"
#include "supd/process/leftovers.hpp"
#include "wait_for_signal.hpp"

namespace supd::keeper {

int run_command(const std::vector<std::string>& argv) {
    constexpr process::Slot slot = 0;
    bool has_processes = true;
    process::Spawner spawner;
    process::Families families{spawner, process::DaemonId::for_socket({}), nullptr,
                               [&](process::Slot) { has_processes = false; }};
    const Result<process::Child> child = families.start(slot, process::foreground_launch(argv));
    const auto fail = [](const Error& error) {
        std::ignore = write_all(STDERR_FILENO, "supd: " + error.message + "\n");
        return process::shell_status(error);
    };
    if (!child) return fail(child.error());

    int status = 0;
    Time kill_at = never;
    while (has_processes) {
        const std::optional<siginfo_t> signal = wait_for_signal(kill_at);
        if (kill_at != never && loop::now() >= kill_at) {
            kill_at = never;
            families.kill(slot);
        }
        if (!signal) continue;
        if (signal->si_signo != SIGCHLD) {
            // It fails only if COMMAND has become a user whom supd may not signal, and nothing can help that.
            std::ignore = families.signal_main(slot, signal->si_signo);
            continue;
        }
        for (siginfo_t waited{};
             ::waitid(P_ALL, 0, &waited, WEXITED | WNOHANG | __WALL) == 0 && waited.si_pid != 0;) {
            const auto main = families.reaped(waited.si_pid);
            if (!main) continue;
            const Result<> executed = child->outcome().value_or(Result<>{});
            status = executed ? process::shell_status(process::Exit::from(waited)) : fail(executed.error());
            process::reclaim_terminal(waited.si_pid);
            has_processes = main->family_remains;
            families.sweep(slot);
            kill_at = loop::now() + spec::Shutdown{}.timeout;
        }
        if (has_processes) families.batch_ended();
    }
    process::terminate_pid_namespace();
    return status;
}

}  // namespace supd::keeper
