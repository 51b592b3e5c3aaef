#include "supd/spec/diff.hpp"

#include <algorithm>
#include <set>

#include "supd/base/text.hpp"

namespace supd::spec {
namespace {

void add_to_index(TreeIndex& index, const Child& child, const Child* parent, const std::string& pools) {
    index.emplace(child.name, TreePosition{&child, parent, pools});
    if (!child.supervisor) return;
    for (const ChildPtr& each : child.supervisor->children) {
        add_to_index(index, *each, &child, pools_within(pools, child, *each));
    }
}

// The same child in the other tree. One with the same name, but of another kind or in another pool, is not.
const TreePosition* counterpart(const TreePosition& own, const TreeIndex& others) {
    const auto found = others.find(own.child->name);
    if (found == others.end()) return nullptr;
    const bool same = own.parent == nullptr ||
                      (same_kind(*own.child, *found->second.child) && own.pools == found->second.pools);
    return same ? &found->second : nullptr;
}

std::vector<std::string_view> children_also_under(const Child& supervisor, const TreeIndex& others) {
    std::vector<std::string_view> names;
    for (const ChildPtr& child : supervisor.supervisor->children) {
        const auto found = others.find(child->name);
        const bool stays = found != others.end() && found->second.parent != nullptr &&
                           found->second.parent->name == supervisor.name;
        if (stays) names.emplace_back(child->name);
    }
    return names;
}

template <HasFields T>
std::vector<std::string> changed_keys(const T& before, const T& after) {
    std::vector<std::string> keys;
    for_each_field_pair(before, after, [&](std::string_view field, const auto& was, const auto& now) {
        if (was != now && std::ranges::count(keys, key_of_field(field)) == 0)
            keys.emplace_back(key_of_field(field));
    });
    return keys;
}

// The keys that make `same_process` false.
std::vector<std::string> keys_needing_restart(const Child& before, const Child& after) {
    const Worker& was = *before.worker;
    const Worker& now = *after.worker;
    std::vector<std::string> keys = changed_keys(was.exec_context, now.exec_context);
    if (before.command != after.command) keys.insert(keys.begin(), "command");
    if (was.receives_messages() != now.receives_messages()) {
        if (was.trap_exit != now.trap_exit) keys.emplace_back("trap_exit");
        if (was.monitors != now.monitors) keys.emplace_back("monitors");
    }
    return keys;
}

}  // namespace

TreeIndex index_tree(const Child& root) {
    TreeIndex index;
    add_to_index(index, root, nullptr, "");
    return index;
}

std::string pools_within(const std::string& pools, const Child& parent, const Child& child) {
    return parent.is_pool() ? fmt::format("{}/{}/{}", pools, parent.name, child.name) : pools;
}

bool same_kind(const Child& a, const Child& b) {
    return !a.worker == !b.worker && a.is_pool() == b.is_pool();
}

std::string_view key_of_field(std::string_view field) {
    if (field == "secrets") return "env";
    if (field == "daemon_env") return "[daemon] env_file";
    if (field == "stdin_open") return "stdin";
    if (field == "error_output") return "stderr";
    if (field == "tree_file") return "file";
    return field;
}

std::vector<Change> diff(const Child& before, const Child& after) {
    const TreeIndex old_index = index_tree(before);
    const TreeIndex new_index = index_tree(after);
    std::vector<Change> changes;
    const auto record = [&](Change::Kind kind, const Child& child, const std::string& more) {
        changes.push_back({kind, child.name, fmt::format("{} {}{}", name_of(kind), child.name, more)});
    };
    walk(before, [&](const Child& child) {
        if (counterpart(old_index.at(child.name), new_index) == nullptr)
            record(Change::Kind::remove, child, "");
    });
    std::ranges::reverse(changes);
    walk(after, [&](const Child& child) {
        const TreePosition& now = new_index.at(child.name);
        const TreePosition* was = counterpart(now, old_index);
        if (was == nullptr) return record(Change::Kind::add, child, " to " + now.parent->name);
        const Child& old = *was->child;
        if (now.parent != nullptr && now.parent->name != was->parent->name) {
            record(Change::Kind::move, child,
                   fmt::format(" from {} to {}", was->parent->name, now.parent->name));
        }
        if (child.is_scheduled() && !old.is_scheduled())
            return record(Change::Kind::update, child, ", which now runs only on its schedule");
        if (finishes_its_run(old, child) && !same_process(old, child)) {
            return record(Change::Kind::update, child,
                          fmt::format(" from its next run on: its {} changed",
                                      list_in_words(keys_needing_restart(old, child))));
        }
        if (child.worker && !same_process(old, child)) {
            return record(Change::Kind::restart, child,
                          fmt::format(": its {} changed", list_in_words(keys_needing_restart(old, child))));
        }
        if (child.supervisor && old.supervisor->instances != child.supervisor->instances) {
            record(Change::Kind::scale, child,
                   fmt::format(" from {} to {}", old.supervisor->instances, child.supervisor->instances));
        }
        if (!same_policy(old, child)) record(Change::Kind::update, child, ", with no restart");
        if (child.supervisor &&
            children_also_under(old, new_index) != children_also_under(child, old_index)) {
            record(Change::Kind::reorder, child, "'s children, with no restart");
        }
    });
    return changes;
}

std::vector<Change> diff(const Child& before, const Child& after, const std::vector<ChildPtr>& instances) {
    std::vector<Change> changes = diff(before, after);
    const TreeIndex new_index = index_tree(after);
    std::vector<Change> of_instances;
    std::set<std::string_view> in_instances;
    for (const ChildPtr& instance : instances) {
        const auto now = new_index.find(instance->name);
        if (now == new_index.end() || !same_kind(*instance, *now->second.child)) continue;
        walk(*instance, [&](const Child& child) { in_instances.insert(child.name); });
        std::ranges::move(diff(*instance, *now->second.child), std::back_inserter(of_instances));
    }
    const auto has = [](const std::vector<Change>& list, const Change& wanted) {
        return std::ranges::any_of(
            list, [&](const Change& each) { return each.kind == wanted.kind && each.name == wanted.name; });
    };
    // The file has gone back to what the instances still run.
    for (Change& change : changes) {
        if (change.kind == Change::Kind::restart && in_instances.contains(change.name) &&
            !has(of_instances, change))
            change = {Change::Kind::update, change.name,
                      fmt::format("update {}, with no restart", change.name)};
    }
    for (const Change& change : of_instances) {
        if (!has(changes, change)) changes.push_back(change);
    }
    return changes;
}

Result<> check_rollable(const Child& before, const Child& after) {
    const TreeIndex new_index = index_tree(after);
    Result<> outcome;
    walk(before, [&](const Child& pool) {
        const auto now = new_index.find(pool.name);
        if (!pool.is_pool() || now == new_index.end() || !now->second.child->is_pool()) return;
        const Child& was = *pool.supervisor->children.front();
        const Child& is = *now->second.child->supervisor->children.front();
        if (was.name == is.name && same_kind(was, is)) return;
        outcome = failure(
            "the pool {} cannot be rolled, as its child {} has become one of another name or kind; "
            "undo that, or reload without --rolling",
            pool.name, was.name);
    });
    return outcome;
}

std::vector<std::string> diff(const Daemon& before, const Daemon& after) {
    std::vector<std::string> keys = changed_keys(before, after);
    std::vector<std::string> lines;
    std::erase(keys, "shutdown_timeout");
    if (std::erase(keys, "log_format") + std::erase(keys, "log_overflow") > 0)
        lines.emplace_back("change how output is written");
    if (std::erase(keys, "state_dir") + std::erase(keys, "cgroup") > 0)
        lines.emplace_back("leave state_dir and cgroup as they are, until supd is next started");
    if (!keys.empty()) lines.push_back(fmt::format("change {} in [daemon]", list_in_words(keys)));
    return lines;
}

}  // namespace supd::spec
