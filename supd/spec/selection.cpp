#include "supd/spec/selection.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "supd/base/text.hpp"
#include "supd/spec/diff.hpp"

namespace supd::spec {
namespace {

using ChildrenByName = std::map<std::string_view, ChildPtr>;

ChildrenByName children_by_name(const Child& root) {
    ChildrenByName children;
    for (const ChildPtr& child : root.supervisor->children) children.emplace(child->name, child);
    return children;
}

// The file's order. A child that the file no longer has stays behind the one that it follows now.
std::vector<std::string_view> merged_order(const Child& running, const Child& file,
                                           const ChildrenByName& in_file) {
    std::map<std::string_view, std::vector<std::string_view>> followers;
    std::string_view leader;
    for (const ChildPtr& child : running.supervisor->children) {
        if (in_file.contains(child->name)) {
            leader = child->name;
        } else {
            followers[leader].emplace_back(child->name);
        }
    }
    std::vector<std::string_view> order = followers[""];
    for (const ChildPtr& child : file.supervisor->children) {
        order.emplace_back(child->name);
        std::ranges::copy(followers[child->name], std::back_inserter(order));
    }
    return order;
}

Result<> check_names_are_unique(const Supervisor& root) {
    std::map<std::string_view, std::string_view> tops;
    Result<> outcome;
    for (const ChildPtr& top : root.children) {
        walk(*top, [&](const Child& child) {
            const auto [first, is_new] = tops.emplace(child.name, top->name);
            if (is_new) return;
            outcome = failure("{} would be in both {} and {}; reload the two together", child.name,
                              first->second, top->name);
        });
    }
    return outcome;
}

}  // namespace

Result<Merged> merge_children(const Child& running, const Child& file,
                              const std::vector<std::string>& names) {
    if (running.is_pool() || file.is_pool()) return failure("root is a pool, so reload the whole tree");
    const ChildrenByName before = children_by_name(running);
    const ChildrenByName after = children_by_name(file);
    for (const std::string& name : names) {
        if (!before.contains(name) && !after.contains(name))
            return failure(R"(root has no child named "{}", and the tree file gives it none)",
                           printable(name));
    }
    const std::set<std::string_view> selected{names.begin(), names.end()};
    Supervisor supervisor = *running.supervisor;
    supervisor.children.clear();
    Merged merged;
    for (const std::string_view name : merged_order(running, file, after)) {
        const ChildPtr was = before.contains(name) ? before.at(name) : nullptr;
        const ChildPtr now = after.contains(name) ? after.at(name) : nullptr;
        const bool changes = (selected.empty() || selected.contains(name)) &&
                             (!was || !now || !same_kind(*was, *now) || !diff(*was, *now).empty());
        if (const ChildPtr& child = changes ? now : was) supervisor.children.push_back(child);
        using enum ChildChangeKind;
        if (changes) merged.changes.push_back({!was ? added : !now ? removed : changed, std::string{name}});
    }
    if (const Result<> unique = check_names_are_unique(supervisor); !unique) return unique.error();
    std::ranges::stable_sort(merged.changes, {}, &ChildChange::kind);
    Child root = running;
    root.supervisor = std::make_shared<Supervisor>(std::move(supervisor));
    merged.root = std::make_shared<Child>(std::move(root));
    return merged;
}

}  // namespace supd::spec
