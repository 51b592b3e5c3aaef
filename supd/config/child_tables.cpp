#include "child_tables.hpp"

#include "dev_defaults.hpp"
#include "job_keys.hpp"
#include "start_keys.hpp"
#include "supd/base/bounds.hpp"
#include "supd/spec/shared_probes.hpp"

namespace supd::config {
namespace {

// Reads the member if it is in one of the lists.
template <typename... Lists>
bool read_member(const Value& member, ParsedChild& parsed, const Lists&... lists) {
    const size_t uses_before = member.context().instance_uses;
    const Key<ParsedChild>* key = nullptr;
    if (!((key = find_key(lists, member.name())) || ...)) return false;
    key->read(member, parsed);
    if (!parsed.has(key->name)) parsed.keys_read.push_back(key->name);
    // A key replaces the one in [defaults], and so its use of ${instance:id}. Only `env` merges.
    if (member.name() != "env") {
        std::erase_if(parsed.instance_uses,
                      [&](const NameAtPosition& use) { return use.name == member.name(); });
    }
    if (member.context().instance_uses > uses_before) {
        parsed.instance_uses.push_back({std::string{member.name()}, member.node().position});
    }
    return true;
}

template <typename... Lists>
bool is_key_in(std::string_view name, const Lists&... lists) {
    return (find_key(lists, name) || ...);
}

// Returns the keys that could not be read.
std::vector<std::string_view> read_worker_keys(const Value& table, std::string_view title,
                                               ParsedChild& parsed) {
    if (table.node().find("stop_signal")) parsed.worker.stop_command = {};
    std::vector<std::string_view> failed_keys;
    table.each_member([&](const Value& member) {
        failed_keys.push_back(member.name());
        const bool is_read = member.try_read([&] {
            if (read_member(member, parsed, worker_keys(), child_keys(), process_keys())) return;
            if (is_key_in(member.name(), supervisor_keys(), file_keys())) {
                member.refuse_key(
                    fmt::format("{} is a supervisor's key, not a worker's; move it to a table "
                                "such as [supervisor.root]",
                                member.name()));
            }
            refuse_unknown_key(member, title, names_of(worker_keys(), child_keys(), process_keys()));
        });
        if (is_read) failed_keys.pop_back();
    });
    return failed_keys;
}

// Whether `key`, or a misspelling of it, has had an error already. It then needs no second one for being
// absent.
bool may_have_failed(const std::vector<std::string_view>& failed_keys, const std::string& key) {
    return std::any_of(failed_keys.begin(), failed_keys.end(),
                       [&](std::string_view name) { return closest(name, {key}); });
}

void apply_dependent_defaults(ParsedChild& parsed) {
    spec::Worker& worker = parsed.worker;
    if (!parsed.has("ready") && worker.health)
        worker.ready = {.kind = spec::Ready::Kind::probe, .probe = worker.health->probe};
    if (worker.ready.kind != spec::Ready::Kind::exit) return;
    if (!parsed.has("restart")) parsed.child.restart = spec::Restart::transient;
    if (!parsed.has("start_timeout")) worker.start_timeout = forever;
    worker.min_uptime = {};  // it may come from [defaults], and is an error only in the worker's own table
}

void check_readiness(const TomlNode& table, const ParsedChild& parsed, Diagnostics& diagnostics) {
    const spec::Ready& ready = parsed.worker.ready;
    const spec::ExecContext& exec = parsed.worker.exec_context;
    const Position at = table.position_of(parsed.has("ready") ? "ready" : "health");
    const size_t first_free_fd = 3 + exec.listen.size() + exec.fd_store;
    if (ready.kind == spec::Ready::Kind::fd && static_cast<size_t>(ready.fd) < first_free_fd) {
        diagnostics.error(
            at,
            fmt::format("ready uses descriptor {}, which is taken: {} from 3 on; use fd = {}", ready.fd,
                        exec.listen.empty() ? "fd_store passes its descriptors" : "listen passes its sockets",
                        first_free_fd));
    }
    if (ready.kind == spec::Ready::Kind::exit && !exec.pid_file.empty()) {
        diagnostics.error(
            table.position_of(table.find("pid_file") ? "pid_file" : "ready"),
            R"(pid_file is for a program that runs on, and ready = "exit" for one that finishes; remove one of them)");
    }
    if (ready.kind == spec::Ready::Kind::exit && table.find("min_uptime")) {
        diagnostics.error(
            table.position_of("min_uptime"),
            R"(min_uptime does not go with ready = "exit", which is ready only when it has exited; remove one of the two)");
    }
    const auto is_probed = [&](const spec::Listen& socket) { return spec::connects_to(ready.probe, socket); };
    if (ready.kind == spec::Ready::Kind::probe && ready.probe.kind != spec::Probe::Kind::http &&
        std::any_of(exec.listen.begin(), exec.listen.end(), is_probed)) {
        diagnostics.error(
            at,
            fmt::format(
                R"(ready would always succeed, as supd itself holds {} for listen; use ready = "notify", or an http or command probe)",
                spec::for_instance(ready.probe.target, "ID")));
    }
    const auto is_read = [](const spec::Output& output) {
        return output.kind == spec::Output::Kind::capture || output.kind == spec::Output::Kind::file;
    };
    if (ready.kind == spec::Ready::Kind::log && !is_read(exec.output) &&
        !is_read(exec.error_output.value_or(exec.output))) {
        diagnostics.error(
            at,
            R"(ready waits for a line of output that supd would never see; set output to "capture" or a file)");
    }
}

void check_sockets(const TomlNode& table, const spec::ExecContext& exec, Diagnostics& diagnostics) {
    const auto is_path = [](const spec::Listen& socket) {
        return socket.kind == spec::Listen::Kind::unix_socket;
    };
    for (const std::string_view key : {"listen_mode", "listen_owner"}) {
        if (table.find(key) && std::none_of(exec.listen.begin(), exec.listen.end(), is_path)) {
            diagnostics.error(
                table.position_of(key),
                fmt::format(R"({} needs a "unix:path" in listen; add one, or remove {})", key, key));
        }
    }
    if (exec.listen.size() + exec.fd_store > bounds::passed_descriptors) {
        diagnostics.error(
            table.position_of("fd_store"),
            fmt::format("listen and fd_store together pass the limit of {} descriptors; lower fd_store",
                        bounds::passed_descriptors));
    }
}

void check_significance(const TomlNode& table, const spec::Child& child, Diagnostics& diagnostics) {
    if (!child.significant || child.restart != spec::Restart::permanent) return;
    diagnostics.error(
        table.position_of("significant"),
        fmt::format(
            R"({} is significant but permanent, so it never ends by itself; add restart = "transient" or "temporary")",
            child.name));
}

// [defaults] may link every worker to one of them. That one does not link to, or monitor, itself.
void drop_inherited_self(const TomlNode& table, ParsedChild& parsed) {
    if (!table.find("links")) std::erase(parsed.worker.links, parsed.child.name);
    if (!table.find("monitors")) std::erase(parsed.worker.monitors, parsed.child.name);
}

// A change of those files then does not restart it.
void drop_unused_daemon_env(ParsedChild& parsed) {
    spec::ExecContext& exec = parsed.worker.exec_context;
    if (exec.inherits_variables() || exec.daemon_env.files.empty()) return;
    spec::Child child = parsed.child;
    child.worker = std::make_shared<spec::Worker>(parsed.worker);
    const bool has_references =
        std::ranges::any_of(exec.env,
                            [](const auto& each) { return spec::has_env_reference(each.second); }) ||
        std::ranges::any_of(commands_of(child),
                            [](const auto& each) { return each.second->has_env_references(); });
    if (!has_references) exec.daemon_env = {};
}

void check_supervisor_key(const Value& member, bool is_root, bool is_process) {
    const std::string_view name = member.name();
    if (is_root && name == "shutdown")
        member.refuse_key("root has no shutdown; set shutdown_timeout in [daemon]");
    if (is_root && find_key(child_keys(), name)) {
        member.refuse_key(
            fmt::format("{} says how a parent treats its child, and root has no parent; remove it", name));
    }
    if (is_root && name == "file")
        member.refuse_key(
            "root is this supd itself, so it takes no file; use include, or give file to a child");
    if (is_process && find_key(supervisor_keys(), name)) {
        member.refuse_key(
            fmt::format("{} does not go with file; move it to [supervisor.root] in that file", name));
    }
    if (!is_process && find_key(process_keys(), name)) {
        member.refuse_key(fmt::format(
            "a supervisor takes {} only with file; set it on its workers, or in [defaults]", name));
    }
    if (find_key(worker_keys(), name)) {
        member.refuse_key(
            fmt::format("{} is a worker's key, not a supervisor's; move it to a [worker.NAME] table", name));
    }
}

void check_strategy(const TomlNode& table, const spec::Supervisor& supervisor, Diagnostics& diagnostics) {
    if (supervisor.parallel != spec::Parallel::never && supervisor.strategy != spec::Strategy::one_for_one) {
        diagnostics.error(
            table.position_of("parallel"),
            fmt::format(R"(parallel goes only with strategy = "one_for_one", not "{}"; remove it)",
                        name_of(supervisor.strategy)));
    }
    if (table.find("instances") && !supervisor.is_pool()) {
        diagnostics.error(table.position_of("instances"),
                          R"(only a pool has instances; set strategy = "simple_one_for_one")");
    }
}

}  // namespace

ParsedChild read_defaults(const Value& table, ParsedChild inherited) {
    read_worker_keys(table, "[defaults]", inherited);
    return inherited;
}

ParsedChild read_worker(const Value& table, ParsedChild defaults) {
    ParsedChild parsed = std::move(defaults);
    parsed.child.name = table.name();
    const TomlNode& node = table.node();
    Diagnostics& diagnostics = table.context().diagnostics;
    const auto failed_keys = read_worker_keys(table, fmt::format("[worker.{}]", table.name()), parsed);
    if (table.context().dev) add_dev_defaults(parsed);
    apply_dependent_defaults(parsed);
    drop_unused_daemon_env(parsed);
    settle_job_keys(node, parsed, diagnostics);
    settle_start_keys(node, parsed, diagnostics);
    drop_inherited_self(node, parsed);
    if (parsed.child.command.argv.empty() && !may_have_failed(failed_keys, "command")) {
        diagnostics.error(
            node.key_position,
            fmt::format(R"(worker {} has no command; add one, as in command = "sleep 60")", table.name()));
    }
    if (!may_have_failed(failed_keys, "ready") && !may_have_failed(failed_keys, "health"))
        check_readiness(node, parsed, diagnostics);
    if (!may_have_failed(failed_keys, "listen")) check_sockets(node, parsed.worker.exec_context, diagnostics);
    if (!may_have_failed(failed_keys, "restart")) check_significance(node, parsed.child, diagnostics);
    return parsed;
}

ParsedChild read_supervisor(const Value& table, const spec::DaemonEnv& daemon_env) {
    ParsedChild parsed{.child = {.name = std::string{table.name()}, .shutdown = {forever}}};
    const TomlNode& node = table.node();
    const bool is_root = table.name() == "root";
    const bool is_process = !is_root && node.find("file");
    if (table.context().dev) {
        parsed.supervisor = dev_supervisor();
        parsed.child.optional = parsed.worker.keep_trying = is_process;
    }
    table.each_member([&](const Value& member) {
        check_supervisor_key(member, is_root, is_process);
        if (read_member(member, parsed, supervisor_keys(), child_keys(), file_keys(), process_keys())) return;
        refuse_unknown_key(member, fmt::format("[supervisor.{}]", table.name()),
                           names_of(supervisor_keys(), child_keys(), file_keys(), process_keys()));
    });
    if (parsed.has("strategy") || !node.find("strategy"))
        check_strategy(node, parsed.supervisor, table.context().diagnostics);
    if (parsed.has("restart") || !node.find("restart"))
        check_significance(node, parsed.child, table.context().diagnostics);
    // For a supervisor with `file`. It has no start timeout, as its children have their own.
    parsed.worker.ready.kind = spec::Ready::Kind::notify;
    parsed.worker.start_timeout = forever;
    parsed.worker.exec_context.daemon_env = daemon_env;
    drop_unused_daemon_env(parsed);
    return parsed;
}

}  // namespace supd::config
