#include "supd/process/strays.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "poll_until.hpp"
#include "proc.hpp"
#include "supd/base/result.hpp"
#include "supd/base/text.hpp"
#include "supd/process/leftovers.hpp"

namespace supd::process {
namespace {

bool is_alone() {
    while (::waitpid(-1, nullptr, WNOHANG | __WALL) > 0) {
    }
    return ::kill(-1, 0) < 0;  // this also sees processes that entered the namespace from outside
}

std::string describe_strays() {
    std::vector<std::string> names;
    for (const Process& each : proc_is_ours() ? all_processes() : std::vector<Process>{}) {
        if (each.pid == 1 || each.pid == ::getpid() || each.dead) continue;
        names.push_back(fmt::format("{} (pid {})", printable(trim(read_proc(each.pid, "comm"))), each.pid));
    }
    return names.empty() ? "the container's other processes" : list_in_words(names);
}

}  // namespace

void let_clients_exit(const std::vector<pid_t>& clients) {
    if (clients.empty()) return;
    poll_until(loop::now() + 2s, [&] { return std::ranges::all_of(clients, has_exited); });
    poll_until(loop::now() + 250ms, is_alone);  // for the shell that ran one
}

void terminate_strays(Duration grace, const std::function<void(const std::string&)>& say) {
    if (::kill(-1, SIGTERM) < 0) return;
    ::kill(-1, SIGCONT);
    const Time deadline = after(loop::now(), grace);
    if (poll_until(std::min(deadline, loop::now() + 500ms), is_alone)) return;
    if (loop::now() < deadline) {
        say(fmt::format("sent TERM to {}, outside the tree; waiting up to {}", describe_strays(),
                        format_duration(grace)));
    }
    if (!poll_until(deadline, is_alone)) say(fmt::format("exiting, which kills {}", describe_strays()));
}

}  // namespace supd::process
