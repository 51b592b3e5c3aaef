// The commands that compare groups with the file, and take them from it: reread, update, avail, add and
// remove.

#include <algorithm>
#include <map>
#include <set>

#include "commands.hpp"
#include "supd/base/text.hpp"
#include "supd/import/process_list.hpp"

namespace supctl::supervisorctl {
namespace {

SUPD_ENUM(ChangeKind, removed, changed, added);

struct Change {
    ChangeKind kind;
    Group group;
};

struct Comparison {
    Snapshot running;
    std::vector<Change> changes;  // in the order in which `update` makes them

    const Change* find(std::string_view group) const {
        const auto found =
            std::ranges::find_if(changes, [&](const Change& each) { return each.group.name == group; });
        return found == changes.end() ? nullptr : &*found;
    }
};

// The code of the error for a file that has mistakes.
constexpr int cannot_reread = EBADMSG;

Result<Comparison> compare_with_file(Session& session) {
    Result<Snapshot> snapshot = session.look();
    if (!snapshot) return snapshot.error();
    const Result<Json> plan = session.ask({request::ReloadChildren{.dry_run = true}});
    if (!plan && plan.error().code == ESHUTDOWN) return plan.error();
    if (!plan) return Error{fmt::format("CANT_REREAD: {}", trim(plan.error().message)), cannot_reread};
    std::vector<Change> changes;
    for (const Json& change : (*plan)["changes"].items()) {
        const std::string child = change["name"].text();
        if (const auto kind = parse_enum<ChangeKind>(change["change"].text()))
            changes.push_back({*kind, {importer::decode_name(child), child}});
    }
    std::ranges::stable_sort(changes, {}, &Change::kind);
    return Comparison{std::move(*snapshot), std::move(changes)};
}

// Some commands have a line of their own for a supd that is shutting down.
Result<> explain_shutdown(Session& session, const Error& error, std::string_view line) {
    if (error.code != ESHUTDOWN) return error;
    session.say(line, Exit::failure);
    return {};
}

// It does not wait for their programs to start.
Result<> apply_at_once(const Session& session, const std::vector<Change>& changes) {
    request::Names children(changes.size());
    std::ranges::transform(changes, children.begin(), [](const Change& each) { return each.group.child; });
    const Result<Json> accepted =
        session.ask({.body = request::ReloadChildren{std::move(children)}, .wait = false});
    if (!accepted) return accepted.error();
    for (const auto& [kind, group] : changes)
        Session::say(fmt::format("{}: {} process group", group.name,
                                 kind == ChangeKind::changed ? "updated" : name_of(kind)));
    return {};
}

Result<> apply_changes(Session& session, const std::vector<Change>& changes) {
    // A program that moves to another group cannot be added there until its old group has gone.
    std::vector<Change> unadded;
    Result<> last_addition;
    for (const Change& change : changes) {
        const Group& group = change.group;
        if (change.kind != ChangeKind::added) {
            if (const Result<Json> dropped = session.ask({request::Drop{{group.child}}}); !dropped)
                return dropped.error();
            Session::say(group.name + ": stopped");
        }
        if (change.kind == ChangeKind::removed) {
            Session::say(group.name + ": removed process group");
            continue;
        }
        unadded.push_back(change);
        last_addition = apply_at_once(session, unadded);
        if (last_addition) unadded.clear();
    }
    return last_addition;
}

Result<> add_group(Session& session, const std::string& name) {
    const Result<Comparison> comparison = compare_with_file(session);
    if (!comparison) return explain_shutdown(session, comparison.error(), "ERROR: shutting down");
    const Change* change = comparison->find(name);
    if (change != nullptr && change->kind == ChangeKind::added) return apply_changes(session, {*change});
    const bool is_in_file = change == nullptr || change->kind != ChangeKind::removed;
    if (is_in_file && comparison->running.find_group(name) != nullptr) {
        Session::say("ERROR: process group already active");
    } else {
        session.say("ERROR: no such process/group: " + name, Exit::failure);
    }
    return {};
}

Result<> remove_group(Session& session, const std::string& name) {
    const Result<Snapshot> snapshot = session.look();
    if (!snapshot) return snapshot.error();
    const Group* group = snapshot->find_group(name);
    if (group == nullptr) {
        session.say("ERROR: no such process/group: " + name, Exit::failure);
    } else if (!std::ranges::all_of(snapshot->in_group(name), &Process::is_down)) {
        session.say("ERROR: process/group still running: " + name, Exit::failure);
    } else {
        const Result<Json> dropped = session.ask({request::Drop{{group->child}}});
        if (!dropped) return dropped.error();
        Session::say(name + ": removed process group");
    }
    return {};
}

}  // namespace

Result<> run_reread(Session& session, const Words&) {
    const Result<Comparison> comparison = compare_with_file(session);
    if (!comparison && comparison.error().code == cannot_reread) {
        session.say("ERROR: " + comparison.error().message, Exit::failure);
        return {};
    }
    if (!comparison) return explain_shutdown(session, comparison.error(), "ERROR: supervisor shutting down");
    std::map<std::string, std::string_view> by_name;
    for (const auto& [kind, group] : comparison->changes) {
        by_name[group.name] = kind == ChangeKind::added     ? "available"
                              : kind == ChangeKind::changed ? "changed"
                                                            : "disappeared";
    }
    for (const auto& [name, word] : by_name) Session::say(fmt::format("{}: {}", name, word));
    if (by_name.empty()) Session::say("No config updates to processes");
    return {};
}

Result<> run_update(Session& session, const Words& names) {
    Result<Comparison> comparison = compare_with_file(session);
    if (!comparison) return explain_shutdown(session, comparison.error(), "ERROR: already shutting down");
    if (!names.empty() && !has_all(names)) {
        const std::set<std::string> wanted{names.begin(), names.end()};
        for (const std::string& name : wanted) {
            if (comparison->running.find_group(name) == nullptr && comparison->find(name) == nullptr)
                session.say("ERROR: no such group: " + name, Exit::failure);
        }
        std::erase_if(comparison->changes,
                      [&](const Change& each) { return !wanted.contains(each.group.name); });
    }
    const auto has_caller = [&](const Change& each) {
        return session.runs_inside(comparison->running.in_group(each.group.name));
    };
    if (std::ranges::any_of(comparison->changes, has_caller))
        return apply_at_once(session, comparison->changes);
    return apply_changes(session, comparison->changes);
}

Result<> run_avail(Session& session, const Words&) {
    const Result<Snapshot> snapshot = session.look();
    if (!snapshot) return explain_shutdown(session, snapshot.error(), "ERROR: supervisor shutting down");
    const Result<Json> identity = session.ask({request::Ping{}});
    if (!identity) return identity.error();
    auto listed = importer::list_processes((*identity)["file"].text());
    if (!listed)
        return failure("avail needs supd's supervisord.conf: {}; use status and reread",
                       listed.error().message);
    std::ranges::stable_sort(*listed, {}, [](const importer::ListedProcess& each) { return each.name.name; });
    for (const importer::ListedProcess& process : *listed) {
        Session::say(fmt::format("{:32} {:9} {:9} {}:{}", process.name.full(),
                                 snapshot->find_group(process.name.group) != nullptr ? "in use" : "avail",
                                 process.autostart ? "auto" : "manual", process.group_priority,
                                 process.priority));
    }
    return {};
}

Result<> run_add(Session& session, const Words& names) {
    for (const std::string& name : names) {
        if (Result<> done = add_group(session, name); !done) return done;
    }
    return {};
}

Result<> run_remove(Session& session, const Words& names) {
    for (const std::string& name : names) {
        if (Result<> done = remove_group(session, name); !done) return done;
    }
    return {};
}

}  // namespace supctl::supervisorctl
