#include "supd/snapshot/spec.hpp"

#include <algorithm>
#include <set>

#include "supd/base/bounds.hpp"

namespace supd::snapshot {
namespace {

// Stops at the first repeat, since a subtree that is listed twice at each level is vast.
bool has_distinct_names(const spec::Child& child, std::set<std::string_view>& names, size_t depth) {
    if (depth > bounds::nesting + 1 || spec::name_problem(child.name) || !names.insert(child.name).second)
        return false;
    return !child.supervisor ||
           std::ranges::all_of(child.supervisor->children, [&](const spec::ChildPtr& each) {
               return has_distinct_names(*each, names, depth + 1);
           });
}

}  // namespace

void fields(Archive& a, spec::Restart& restart) {
    a.one_of(restart, {"permanent", "transient", "temporary"});
}

void fields(Archive& a, spec::Strategy& strategy) {
    a.one_of(strategy, {"one_for_one", "one_for_all", "rest_for_one", "simple_one_for_one"});
}

void fields(Archive& a, spec::AutoShutdown& rule) {
    a.one_of(rule, {"never", "any_significant", "all_significant"});
}

void fields(Archive& a, spec::LogFormat& format) { a.one_of(format, {"text", "json", "raw"}); }

void fields(Archive& a, spec::LogOverflow& overflow) { a.one_of(overflow, {"block", "drop"}); }

void fields(Archive& a, spec::CgroupUse& use) { a.one_of(use, {"auto", "off", "required"}); }

void fields(Archive& a, spec::Probe::Kind& kind) { a.one_of(kind, {"tcp", "unix", "http", "command"}); }

void fields(Archive& a, spec::Ready::Kind& kind) {
    a.one_of(kind, {"exec", "notify", "exit", "fd", "log", "probe"});
}

void fields(Archive& a, spec::Output::Kind& kind) { a.one_of(kind, {"capture", "inherit", "null", "file"}); }

void fields(Archive& a, spec::Listen::Kind& kind) { a.one_of(kind, {"tcp", "udp", "unix"}); }

void fields(Archive& a, spec::Command& command) {
    a("argv", command.argv);
    a("through_shell", command.through_shell);
    if (command.through_shell && command.argv.size() < 3) a.refuse("a shell command has no script");
}

void fields(Archive& a, spec::Probe& probe) {
    a("kind", probe.kind);
    a("target", probe.target);
    a("command", probe.command);
}

void fields(Archive& a, spec::Ready& ready) {
    a("kind", ready.kind);
    a("fd", ready.fd);
    a("log_text", ready.log_text);
    a("probe", ready.probe);
}

void fields(Archive& a, spec::Health& health) {
    a("probe", health.probe);
    a("interval", health.interval);
    a("timeout", health.timeout);
    a("failures", health.failures);
}

void fields(Archive& a, spec::Output& output) {
    a("kind", output.kind);
    a("path", output.path);
    a("max_size", output.max_size);
    a("keep", output.keep);
}

void fields(Archive& a, spec::Listen& listen) {
    a("kind", listen.kind);
    a("address", listen.address);
}

void fields(Archive& a, spec::Limit& limit) {
    a("name", limit.name);
    a("resource", limit.resource);
    a("soft", limit.soft);
    a("hard", limit.hard);
}

void fields(Archive& a, spec::OnDown& on_down) {
    a("signal", on_down.signal);
    a("command", on_down.command);
}

void fields(Archive& a, spec::ExecContext& given) {
    a("env", given.env);
    a("env_file", given.env_file);
    a("directory", given.directory);
    a("inherit_env", given.inherit_env);
    a("stdin_open", given.stdin_open);
    a("user", given.user);
    a("umask", given.umask);
    a("nice", given.nice);
    a("limits", given.limits);
    a("output", given.output);
    a("error_output", given.error_output);
    a("watchdog", given.watchdog);
    a("listen", given.listen);
    a("listen_mode", given.listen_mode);
    a("listen_owner", given.listen_owner);
    a("fd_store", given.fd_store);
    a("scratch_state", given.scratch_state);
    a("tree_file", given.tree_file);
}

void fields(Archive& a, spec::Worker& worker) {
    a("surroundings", worker.exec_context);
    a("success", worker.success);
    a("stop_signal", worker.stop_signal);
    a("stop_command", worker.stop_command);
    a("ready", worker.ready);
    a("start_timeout", worker.start_timeout);
    a("start_retries", worker.start_retries);
    a("health", worker.health);
    a("links", worker.links);
    a("trap_exit", worker.trap_exit);
    a("monitors", worker.monitors);
    a("on_down", worker.on_down);
}

void fields(Archive& a, spec::Shutdown& shutdown) {
    a("timeout", shutdown.timeout);
    a("brutal_kill", shutdown.brutal_kill);
}

void fields(Archive& a, spec::Backoff& backoff) {
    a("min", backoff.min);
    a("max", backoff.max);
}

void fields(Archive& a, spec::Supervisor& supervisor) {
    a("children", supervisor.children);
    a("strategy", supervisor.strategy);
    a("intensity", supervisor.intensity);
    a("period", supervisor.period);
    a("backoff", supervisor.backoff);
    a("parallel", supervisor.parallel);
    a("auto_shutdown", supervisor.auto_shutdown);
    a("instances", supervisor.instances);
    if (std::ranges::count(supervisor.children, nullptr) > 0) a.refuse("a child is missing");
    if (supervisor.is_pool() && supervisor.children.size() != 1) a.refuse("a pool has one template");
}

void fields(Archive& a, spec::Child& child) {
    a("name", child.name);
    a("restart", child.restart);
    a("significant", child.significant);
    a("optional", child.optional);
    a("autostart", child.autostart);
    a("shutdown", child.shutdown);
    a("command", child.command);
    a("worker", child.worker);
    a("supervisor", child.supervisor);
    if (!child.worker == !child.supervisor) a.refuse("a child is either a worker or a supervisor");
}

void fields(Archive& a, spec::Daemon& daemon) {
    a("state_dir", daemon.state_dir);
    a("shutdown_timeout", daemon.shutdown_timeout);
    a("log_format", daemon.log_format);
    a("log_overflow", daemon.log_overflow);
    a("cgroup", daemon.cgroup);
}

void fields(Archive& a, spec::Tree& tree) {
    a("root", tree.root);
    a("defaults", tree.defaults);
    a("daemon", tree.daemon);
    check_root(a, tree.root);
    if (!tree.defaults || !tree.defaults->worker) a.refuse("the defaults are missing");
}

void check_root(Archive& a, const spec::ChildPtr& root) {
    if (!a.loading() || a.failed()) return;
    if (!root || !root->supervisor || root->name != "root")
        return a.refuse("the top of a tree is the supervisor root");
    std::set<std::string_view> names;
    if (!has_distinct_names(*root, names, 0))
        return a.refuse("the tree has a bad or repeated name, or is too deep");
    if (spec::size_of(*root) > bounds::children + 1) a.refuse("the tree is too large");
}

}  // namespace supd::snapshot
