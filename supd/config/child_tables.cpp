#include "child_tables.hpp"

#include "supd/base/bounds.hpp"
#include "supd/spec/address.hpp"

namespace supd::config {
namespace {

// Reads the member if it is in one of the lists.
template <typename... Lists>
bool read_member(const Value& member, Draft& draft, const Lists&... lists) {
    const size_t uses_before = member.context().instance_uses;
    if (!(read_key(lists, member, draft) || ...)) return false;
    if (member.name() != "env") {
        std::erase_if(draft.instance_uses, [&](const Mention& use) { return use.name == member.name(); });
    }
    if (member.context().instance_uses > uses_before) {
        draft.instance_uses.push_back({std::string{member.name()}, member.node().position});
    }
    return true;
}

template <typename... Lists>
bool is_key_in(std::string_view name, const Lists&... lists) {
    return (find_key(lists, name) || ...);
}

// Returns the keys that could not be read.
std::vector<std::string_view> read_worker_keys(const Value& table, std::string_view title, Draft& draft) {
    if (table.node().find("stop_signal")) draft.worker.stop_command = {};
    std::vector<std::string_view> unread;
    table.each_member([&](const Value& member) {
        unread.push_back(member.name());
        const bool is_read = member.attempt([&] {
            if (read_member(member, draft, worker_keys(), child_keys(), process_keys())) return;
            if (is_key_in(member.name(), supervisor_keys(), file_keys())) {
                member.refuse_key(
                    fmt::format("{} is a supervisor's key, not a worker's; move it to a table "
                                "such as [supervisor.root]",
                                member.name()));
            }
            refuse_unknown_key(member, title, names_of(worker_keys(), child_keys(), process_keys()));
        });
        if (is_read) unread.pop_back();
    });
    return unread;
}

// A misspelt key has had its error, and needs no second one for being absent.
bool may_be_among(const std::vector<std::string_view>& unread, const std::string& key) {
    return std::any_of(unread.begin(), unread.end(),
                       [&](std::string_view name) { return closest(name, {key}); });
}

void settle_dependent_defaults(Draft& draft) {
    spec::Worker& worker = draft.worker;
    if (!draft.has_ready && worker.health)
        worker.ready = {.kind = spec::Ready::Kind::probe, .probe = worker.health->probe};
    if (worker.ready.kind != spec::Ready::Kind::exit) return;
    if (!draft.has_restart) draft.child.restart = spec::Restart::transient;
    if (!draft.has_start_timeout) worker.start_timeout = forever;
}

bool reaches(const spec::Probe& probe, const spec::Listen& socket) {
    if (probe.kind == spec::Probe::Kind::unix_socket) {
        return socket.kind == spec::Listen::Kind::unix_socket && socket.address == probe.target;
    }
    if (probe.kind != spec::Probe::Kind::tcp || socket.kind != spec::Listen::Kind::tcp) return false;
    const auto to = spec::parse_host_port(spec::for_instance(probe.target, "1"));
    const auto on = spec::parse_host_port(spec::for_instance(socket.address, "1"));
    if (!to || !on || to->port != on->port) return false;
    const auto is_any = [](std::string_view host) {
        return host.empty() || host == "*" || host == "0.0.0.0" || host == "::";
    };
    const auto is_local = [](std::string_view host) {
        return host == "localhost" || host == "127.0.0.1" || host == "::1";
    };
    return to->host == on->host || is_any(on->host) ||
           ((is_any(to->host) || is_local(to->host)) && is_local(on->host));
}

void check_readiness(const Node& table, const Draft& draft, Report& report) {
    const spec::Ready& ready = draft.worker.ready;
    const spec::ExecContext& exec = draft.worker.exec_context;
    const Position at = table.position_of(draft.has_ready ? "ready" : "health");
    const size_t first_free = 3 + exec.listen.size() + exec.fd_store;
    if (ready.kind == spec::Ready::Kind::fd && static_cast<size_t>(ready.fd) < first_free) {
        report.error(
            at,
            fmt::format("ready uses descriptor {}, which is taken: {} from 3 on; use fd = {}", ready.fd,
                        exec.listen.empty() ? "fd_store passes its descriptors" : "listen passes its sockets",
                        first_free));
    }
    const auto is_probed = [&](const spec::Listen& socket) { return reaches(ready.probe, socket); };
    if (ready.kind == spec::Ready::Kind::probe &&
        std::any_of(exec.listen.begin(), exec.listen.end(), is_probed)) {
        report.error(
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
        report.error(
            at,
            R"(ready waits for a line of output that supd would never see; set output to "capture" or a file)");
    }
}

void check_sockets(const Node& table, const spec::ExecContext& exec, Report& report) {
    const auto is_path = [](const spec::Listen& socket) {
        return socket.kind == spec::Listen::Kind::unix_socket;
    };
    for (const std::string_view key : {"listen_mode", "listen_owner"}) {
        if (table.find(key) && std::none_of(exec.listen.begin(), exec.listen.end(), is_path)) {
            report.error(table.position_of(key),
                         fmt::format(R"({} needs a "unix:path" in listen; add one, or remove {})", key, key));
        }
    }
    if (exec.listen.size() + exec.fd_store > bounds::passed_descriptors) {
        report.error(
            table.position_of("fd_store"),
            fmt::format("listen and fd_store together pass the limit of {} descriptors; lower fd_store",
                        bounds::passed_descriptors));
    }
}

void check_significance(const Node& table, const spec::Child& child, Report& report) {
    if (!child.significant || child.restart != spec::Restart::permanent) return;
    report.error(
        table.position_of("significant"),
        fmt::format(
            R"({} is significant but permanent, so it never ends by itself; add restart = "transient" or "temporary")",
            child.name));
}

// What [defaults] asks of every worker, the one that it names cannot do to itself.
void drop_inherited_self(const Node& table, Draft& draft) {
    if (!table.find("links")) std::erase(draft.worker.links, draft.child.name);
    if (!table.find("monitors")) std::erase(draft.worker.monitors, draft.child.name);
}

void check_place_of_key(const Value& member, bool is_root, bool is_process) {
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

void check_strategy(const Node& table, const spec::Supervisor& supervisor, Report& report) {
    if (supervisor.parallel && supervisor.strategy != spec::Strategy::one_for_one) {
        report.error(table.position_of("parallel"),
                     fmt::format(R"(parallel goes only with strategy = "one_for_one", not "{}"; remove it)",
                                 name_of(supervisor.strategy)));
    }
    if (table.find("instances") && !supervisor.is_pool()) {
        report.error(table.position_of("instances"),
                     R"(only a pool has instances; set strategy = "simple_one_for_one")");
    }
}

}  // namespace

Draft read_defaults(const Value& table, Draft inherited) {
    read_worker_keys(table, "[defaults]", inherited);
    return inherited;
}

Draft read_worker(const Value& table, Draft defaults) {
    Draft draft = std::move(defaults);
    draft.child.name = table.name();
    const Node& node = table.node();
    Report& report = table.context().report;
    const auto unread = read_worker_keys(table, fmt::format("[worker.{}]", table.name()), draft);
    settle_dependent_defaults(draft);
    drop_inherited_self(node, draft);
    if (draft.child.command.argv.empty() && !may_be_among(unread, "command")) {
        report.error(
            node.key_position,
            fmt::format(R"(worker {} has no command; add one, as in command = "sleep 60")", table.name()));
    }
    if (!may_be_among(unread, "ready") && !may_be_among(unread, "health"))
        check_readiness(node, draft, report);
    if (!may_be_among(unread, "listen")) check_sockets(node, draft.worker.exec_context, report);
    if (!may_be_among(unread, "restart")) check_significance(node, draft.child, report);
    return draft;
}

Draft read_supervisor(const Value& table) {
    Draft draft{.child = {.name = std::string{table.name()}, .shutdown = {forever}}};
    const Node& node = table.node();
    const bool is_root = table.name() == "root";
    const bool is_process = !is_root && node.find("file");
    table.each_member([&](const Value& member) {
        check_place_of_key(member, is_root, is_process);
        if (read_member(member, draft, supervisor_keys(), child_keys(), file_keys(), process_keys())) return;
        refuse_unknown_key(member, fmt::format("[supervisor.{}]", table.name()),
                           names_of(supervisor_keys(), child_keys(), file_keys(), process_keys()));
    });
    if (draft.has_strategy || !node.find("strategy"))
        check_strategy(node, draft.supervisor, table.context().report);
    if (draft.has_restart || !node.find("restart"))
        check_significance(node, draft.child, table.context().report);
    // As with any supervisor, it is its children's own limits that bound its start.
    draft.worker.ready.kind = spec::Ready::Kind::notify;
    draft.worker.start_timeout = forever;
    return draft;
}

}  // namespace supd::config
