#include "warnings.hpp"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/config/command.hpp"

namespace supd::config {
namespace {

constexpr Duration container_grace = 10s;
constexpr std::string_view default_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

bool varies_by_instance(std::string_view text) {
    return text.find(spec::instance_placeholder) != std::string_view::npos;
}

// The type and permissions, or 0 if there is no such file.
mode_t mode_of(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 ? status.st_mode : 0;
}

bool is_executable(mode_t mode) { return S_ISREG(mode) && (mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0; }

// How long a child that always fails at once takes to use up its restarts.
Duration time_to_give_up(const spec::Backoff& backoff, uint32_t intensity) {
    Duration total = Duration::zero();
    for (uint32_t earlier_restarts = 1; earlier_restarts < intensity; ++earlier_restarts) {
        const Duration delay = backoff_delay(backoff, earlier_restarts);
        if (delay == Duration::zero()) break;
        if (delay == backoff.max) {
            const uint32_t left = intensity - earlier_restarts;
            return left > forever / delay ? forever : sum(total, left * delay);
        }
        total = sum(total, delay);
    }
    return total;
}

class Linter {
public:
    Linter(const Environment& environment, Diagnostics& diagnostics)
        : environment_(environment), diagnostics_(diagnostics) {}

    void check(const ChildEntry& entry) {
        const spec::Child& child = *entry.child;
        if (child.worker) check_process(entry);
        if (child.supervisor) check_backoff(entry);
        if (child.name == "root") check_root(entry);
        if (child.worker && !child.is_supervisor_process()) {
            if (child.shutdown.timeout != forever) return;
            warn(entry, "shutdown",
                 R"({} has shutdown = "infinity", so if it hangs the tree never stops; give it a duration)",
                 child.name);
        } else if (child.restart == spec::Restart::transient) {
            warn(
                entry, "restart",
                R"({} is a transient supervisor, so once it gives up it stays down; make it "permanent" to have it restarted, or "temporary" if that is meant)",
                child.name);
        }
    }

private:
    template <typename... Args>
    void warn(const ChildEntry& entry, std::string_view key, fmt::format_string<Args...> format,
              Args&&... args) {
        diagnostics_.warning(entry.table->position_of(key), fmt::format(format, std::forward<Args>(args)...));
    }

    void check_root(const ChildEntry& root) {
        if (root.supervisor->children.empty() && !root.table->find("children")) {
            warn(root, "children", "the tree is empty; add a table such as [worker.app], with a command");
        }
        // An endless wait has a warning of its own, at the worker that causes it.
        const Duration longest = longest_stop(*root.child);
        if (longest <= container_grace || longest == forever) return;
        warn(root, "children",
             "a shutdown can take {}, and a container is usually killed after {}; shorten the workers' "
             "shutdown, "
             "use parallel, or set shutdown_timeout in [daemon]",
             format_duration(longest), format_duration(container_grace));
    }

    void check_backoff(const ChildEntry& entry) {
        const spec::Supervisor& supervisor = *entry.supervisor;
        const uint32_t intensity = intensity_of(supervisor, supervisor.instances);
        if (intensity == spec::unlimited) return;
        const Duration needed =
            time_to_give_up(supervisor.backoff, intensity / std::max(supervisor.instances, 1U));
        if (needed <= supervisor.period) return;
        warn(
            entry, entry.table->find("backoff") ? "backoff" : "intensity",
            R"({} never gives up on a child that keeps failing: backoff spreads {} over {}, and its period is {}; lower intensity or backoff, lengthen period, or write intensity = "infinity")",
            entry.name(), count_of(intensity, "restart"), format_duration(needed),
            format_duration(supervisor.period));
    }

    void check_process(const ChildEntry& entry) {
        const spec::Worker& worker = *entry.child->worker;
        const spec::ExecContext& exec = worker.exec_context;
        check_account(entry, "user", exec.user);
        check_account(entry, "listen_owner", exec.listen_owner);
        if (varies_by_instance(exec.directory)) return;
        if (!exec.directory.empty() && !S_ISDIR(mode_of(exec.directory))) {
            return warn(entry, "directory", "the directory {} does not exist; create it before {} starts",
                        exec.directory, entry.name());
        }
        check_program(entry, "command", entry.child->command);
        check_program(entry, "stop_command", worker.stop_command);
        check_program(entry, "on_down", worker.on_down.command);
        if (worker.health) check_program(entry, "health", worker.health->probe.command);
        if (!worker.health || worker.health->probe != worker.ready.probe)
            check_program(entry, "ready", worker.ready.probe.command);
    }

    void check_account(const ChildEntry& entry, std::string_view key, const std::string& account) {
        if (account.empty() || varies_by_instance(account)) return;
        const size_t colon = account.find(':');
        const std::string user = account.substr(0, colon);
        if (!parse_number<uid_t>(user) && !::getpwnam(user.c_str())) {
            warn(entry, key, R"(the user "{}" does not exist here; create it, or use a number)", user);
        }
        const std::string group = colon == std::string::npos ? "" : account.substr(colon + 1);
        if (!group.empty() && !parse_number<gid_t>(group) && !::getgrnam(group.c_str())) {
            warn(entry, key, R"(the group "{}" does not exist here; create it, or use a number)", group);
        }
    }

    void check_program(const ChildEntry& entry, std::string_view key, const spec::Command& command) {
        if (command.argv.empty() || varies_by_instance(command.argv.front())) return;
        const std::string program = program_of(command);
        const spec::ExecContext& exec = entry.child->worker->exec_context;
        if (program.find('/') != std::string::npos) {
            const std::string path = path_from(exec.directory, program);
            const mode_t mode = mode_of(path);
            if (mode == 0)
                return warn(entry, key, "the program {} does not exist; install it, or correct the path",
                            path);
            if (!is_executable(mode))
                warn(entry, key, "{} is not an executable file; chmod +x it, or correct the path", path);
            return;
        }
        const std::optional<std::string> search_path = search_path_of(exec);
        if (!search_path) return;
        for (const std::string_view directory : split(*search_path, ':')) {
            if (is_executable(mode_of(path_from(path_from(exec.directory, directory), program)))) return;
        }
        warn(entry, key, R"(the program "{}" is not found on PATH ({}); {})", program, *search_path,
             program.find(' ') == std::string::npos ? "install it, or give its path"
                                                    : "in an array, each word is a string of its own");
    }

    // The worker's PATH, or nothing if that is known only when it starts.
    std::optional<std::string> search_path_of(const spec::ExecContext& exec) const {
        if (const auto own = exec.env.find("PATH"); own != exec.env.end()) {
            return varies_by_instance(own->second) ? std::nullopt : std::optional{own->second};
        }
        if (!exec.env_file.empty()) {
            const Result<std::string> text =
                read_file(spec::for_instance(exec.env_file, "1"), bounds::env_file_bytes);
            if (!text || text->find("PATH") != std::string::npos) return std::nullopt;
        }
        return (exec.inherit_env ? environment_.find("PATH") : std::nullopt)
            .value_or(std::string{default_path});
    }

    const Environment& environment_;
    Diagnostics& diagnostics_;
};

}  // namespace

void add_warnings(const Sources& sources, const Environment& environment, Diagnostics& diagnostics) {
    Linter linter{environment, diagnostics};
    for (const ChildEntry& entry : sources.entries) linter.check(entry);
}

}  // namespace supd::config
