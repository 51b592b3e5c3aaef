#include "warnings.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <unordered_map>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "supd/spec/shared_probes.hpp"

namespace supd::config {
namespace {

constexpr Duration container_grace = 10s;
constexpr std::string_view default_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// A one-shot task has ended long before a shutdown.
bool keeps_running(const spec::Child& worker) {
    return worker.worker->ready.kind != spec::Ready::Kind::exit || worker.restart == spec::Restart::permanent;
}

// Adds the workers whose turn to stop may not have come when `limit` has passed. That of `child` comes at
// `turn`.
void find_unasked(const spec::Child& child, Duration turn, Duration limit, std::vector<std::string>& names) {
    if (child.shutdown.brutal_kill) return;
    if (!child.supervisor) {
        if (turn >= limit && turn > Duration::zero() && keeps_running(child)) names.push_back(child.name);
        return;
    }
    const std::vector<spec::ChildPtr>& children = child.supervisor->children;
    for (auto each = children.rbegin(); each != children.rend(); ++each) {
        find_unasked(**each, turn, limit, names);
        if (!child.supervisor->stops_in_parallel()) turn = sum(turn, longest_stop(**each, keeps_running));
    }
}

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

// The values of a disabled child are not read, but a misspelt key would stop the tree once it is enabled.
void warn_of_unknown_keys(const Disabled& disabled, Diagnostics& diagnostics) {
    const auto known = names_of(worker_keys(), child_keys(), process_keys(), supervisor_keys(), file_keys());
    for (const TomlNode* table : disabled.tables) {
        for (const TomlNode& member : table->children) {
            if (std::ranges::count(known, member.key) > 0) continue;
            diagnostics.warning(member.key_position,
                                describe_unknown_key(member.key, table->key + ", which is disabled", known));
        }
    }
}

class Linter {
public:
    Linter(const Sources& sources, const Environment& environment, const Options& options,
           Diagnostics& diagnostics)
        : sources_(sources), environment_(environment), options_(options), diagnostics_(diagnostics) {
        for (const ChildEntry& entry : sources.entries) entries_.emplace(entry.child.get(), &entry);
    }

    // `instances` is that of the pool above, if there is one.
    void check(const spec::Child& child, std::optional<uint32_t> instances) {
        const ChildEntry& entry = *entries_.at(&child);
        check_policy(entry);
        if (child.worker) {
            check_keys(entry, instances);
            check_directories(entry);
            check_confinement(entry);
            return check_start(entry, instances.value_or(1));
        }
        check_backoff(entry);
        check_stop_order(entry);
        if (child.name == "root") check_root(entry);
        if (child.is_pool()) instances = child.supervisor->instances;
        for (const spec::ChildPtr& each : child.supervisor->children) check(*each, instances);
    }

private:
    template <typename... Args>
    void warn(const ChildEntry& entry, std::string_view key, fmt::format_string<Args...> format,
              Args&&... args) {
        diagnostics_.warning(entry.table->position_of(key), fmt::format(format, std::forward<Args>(args)...));
    }

    // The [daemon] table, if it sets shutdown_timeout.
    const TomlNode* table_with_shutdown_timeout() const {
        const TomlNode* table = sources_.documents.front().find("daemon");
        return table != nullptr && table->find("shutdown_timeout") ? table : nullptr;
    }

    void check_policy(const ChildEntry& entry) {
        const spec::Child& child = *entry.child;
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

    void check_root(const ChildEntry& root) {
        if (root.supervisor->children.empty() && !root.table->find("children") &&
            sources_.disabled.tables.empty()) {
            warn(root, "children", "the tree is empty; add a table such as [worker.app], with a command");
        }
        if (table_with_shutdown_timeout()) return;
        // Workers rarely need all of a default timeout. One that is set for a worker says that it may.
        const auto counts = [&](const spec::Child& worker) {
            return keeps_running(worker) &&
                   (options_.in_container || entries_.at(&worker)->table->find("shutdown"));
        };
        // An endless wait has a warning of its own, at the worker that causes it.
        const Duration longest = longest_stop(*root.child, keeps_running);
        if (longest_stop(*root.child, counts) <= container_grace || longest == forever) return;
        warn(root, "children",
             "a shutdown can take {}, and a container is usually killed after {}; shorten the workers' "
             "shutdown or "
             "use parallel, or if the tree will have more time, say how much with shutdown_timeout in "
             "[daemon]",
             format_duration(longest), format_duration(container_grace));
    }

    void check_stop_order(const ChildEntry& entry) {
        const Duration limit = entry.child->shutdown.timeout;
        if (limit == forever) return;
        std::vector<std::string> names;
        find_unasked(*entry.child, Duration::zero(), limit, names);
        if (names.empty()) return;
        const TomlNode* daemon = entry.name() == "root" ? table_with_shutdown_timeout() : nullptr;
        spec::Child unbounded = *entry.child;
        unbounded.shutdown = {forever};
        const Duration needed = longest_stop(unbounded, keeps_running);
        diagnostics_.warning(
            daemon ? daemon->position_of("shutdown_timeout") : entry.table->position_of("shutdown"),
            fmt::format(
                "{} may get KILL without being asked to stop, as the workers that stop earlier can use up "
                "{} ({}); {}shorten their shutdown, or stop them together with parallel",
                list_in_words(names), daemon ? "shutdown_timeout" : "the shutdown of " + entry.name(),
                format_duration(limit),
                needed == forever ? "" : fmt::format("raise it to {}, ", format_duration(needed))));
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

    void check_keys(const ChildEntry& entry, std::optional<uint32_t> instances) {
        const spec::Worker& worker = *entry.child->worker;
        const spec::ExecContext& exec = worker.exec_context;
        if (std::ranges::any_of(exec.limits, [](auto& each) {
                return each.resource == RLIMIT_RSS && each.soft != RLIM_INFINITY;
            })) {
            warn(entry, "limits", "Linux ignores the limit rss, so it does not hold for {}; use memory_max",
                 entry.name());
        }
        const spec::Command& command = entry.child->command;
        if (command.through_shell && command.argv.at(2).ends_with("&\n#") && exec.pid_file.empty()) {
            warn(entry, "command",
                 "the command of {} ends with &, so its shell exits at once, and supd then stops "
                 "the rest; remove the &, add wait, or set pid_file",
                 entry.name());
        }
        if (worker.health && worker.health->probe.kind != spec::Probe::Kind::http &&
            std::ranges::any_of(exec.listen,
                                [&](auto& each) { return connects_to(worker.health->probe, each); })) {
            return warn(entry, "health",
                        "health would always succeed, as supd itself holds {} for listen; use "
                        "watchdog, or an http or command probe",
                        spec::for_instance(worker.health->probe.target, "ID"));
        }
        if (instances.value_or(1) == 1) return;
        if (!exec.pid_file.empty() && !spec::varies_by_instance(exec.pid_file)) {
            warn(
                entry, "pid_file",
                "the instances of {} would overwrite each other's pid_file; put ${{instance:id}} in its path",
                entry.name());
        }
        if (const auto shared = shared_probe_of(*entry.child))
            warn(entry, shared->key, "{}", shared->warning);
    }

    void check_directories(const ChildEntry& entry) {
        const spec::ExecContext& exec = entry.child->worker->exec_context;
        for (const spec::Directory& directory : exec.directories) {
            if (exec.user.empty()) return;
            const spec::Child& first =
                *directory_owners_.try_emplace(directory.path, entry.child.get()).first->second;
            if (first.worker->exec_context.user == exec.user) continue;
            warn(entry, "directories",
                 "{} and {} have different users, so each start of one takes {} from the other; list it for "
                 "one of them, with a mode that lets the other in",
                 first.name, entry.name(), spec::for_instance(directory.path, "ID"));
        }
    }

    void check_confinement(const ChildEntry& entry) {
        const spec::ExecContext& exec = entry.child->worker->exec_context;
        if (!exec.writable && !exec.capabilities && !exec.no_new_privileges) return;
        if (may_command_supd(spec::for_instance(exec.user, "1"))) {
            warn(entry,
                 exec.writable       ? "writable"
                 : exec.capabilities ? "capabilities"
                                     : "no_new_privileges",
                 "{} is confined, but has no user of its own, so it can still use supd's control socket and "
                 "have supd run anything; set user to one that is neither root nor supd's",
                 entry.name());
        }
        if (exec.writable && !exec.no_new_privileges && entry.table->find("no_new_privileges")) {
            warn(entry, "no_new_privileges",
                 "no_new_privileges = false has no effect on {}, as writable always forbids new privileges; "
                 "remove one of the two",
                 entry.name());
        }
    }

    // Only the first instance that cannot start is reported.
    void check_start(const ChildEntry& entry, uint32_t instances) {
        const spec::ExecContext& exec = entry.child->worker->exec_context;
        const auto own_path = exec.env.find("PATH");
        const std::string search_path = own_path != exec.env.end()
                                            ? own_path->second
                                            : (exec.inherit_env ? environment_.find("PATH") : std::nullopt)
                                                  .value_or(std::string{default_path});
        const auto problems_of = [&](const std::string& id) {
            const std::string path = spec::for_instance(search_path, id);
            const bool is_known = own_path != exec.env.end()
                                      ? !spec::has_env_reference(path)
                                      : !may_set_path(exec, id) && !environment_.is_from_file("PATH");
            std::vector<Problem> problems =
                missing_on_this_machine(*entry.child, id, is_known ? std::optional{path} : std::nullopt);
            if (!options_.try_start) return problems;
            for (Problem& each :
                 options_.try_start({*entry.child, sources_.daemon, id, path, problems.empty()}))
                problems.push_back(std::move(each));
            return problems;
        };
        std::vector<Problem> problems = problems_of("1");
        for (uint32_t id = 2; entry.instance_use && id <= instances && problems.empty(); ++id)
            problems = problems_of(std::to_string(id));
        // A pool that starts empty gets its IDs from `supctl spawn`, so only what holds for any ID counts.
        if (entry.instance_use && instances == 0) {
            const std::vector<Problem> others = problems_of("2");
            std::erase_if(problems, [&](const Problem& each) {
                return std::ranges::count(others, each.message, &Problem::message) == 0;
            });
        }
        for (const auto& [key, message] : problems) warn(entry, key, "{}", message);
    }

    static bool may_set_path(const spec::ExecContext& exec, std::string_view instance) {
        return exec.secrets.contains("PATH") ||
               std::ranges::any_of(exec.env_file, [&](const spec::EnvFile& file) {
                   const Result<std::string> text =
                       read_file(spec::for_instance(file.path, instance), bounds::env_file_bytes);
                   return text ? text->find("PATH") != std::string::npos : !file.optional;
               });
    }

    const Sources& sources_;
    const Environment& environment_;
    const Options& options_;
    Diagnostics& diagnostics_;
    std::unordered_map<const spec::Child*, const ChildEntry*> entries_;
    std::unordered_map<std::string, const spec::Child*> directory_owners_;
};

}  // namespace

void add_warnings(const Sources& sources, const spec::Child& root, const Environment& environment,
                  const Options& options, Diagnostics& diagnostics) {
    Linter{sources, environment, options, diagnostics}.check(root, std::nullopt);
    if (const TomlNode* table = sources.documents.front().find("daemon")) {
        const std::string search_path = environment.find("PATH").value_or(std::string{default_path});
        for (const auto& [key, message] : missing_on_this_machine(sources.daemon, search_path))
            diagnostics.warning(table->position_of(key), message);
    }
    for (const TomlNode& document : sources.documents)
        warn_of_literal_text(document, sources.disabled, environment, diagnostics);
    warn_of_unknown_keys(sources.disabled, diagnostics);
}

}  // namespace supd::config
