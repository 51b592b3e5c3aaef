#include "processes.hpp"

#include <algorithm>
#include <tuple>

namespace supctl::supervisorctl {
namespace {

// supervisord shows EXITED until the next turn of its loop restarts the program. A tree file's backoff is
// longer.
constexpr Duration longest_time_exited = 1s;

State state_of(const Node& node) {
    if (node.state == "starting") return State::STARTING;
    if (node.state == "running") return State::RUNNING;
    if (node.state == "stopping") return State::STOPPING;
    if (node.state == "restarting") {
        if (!node.next_try) return State::STARTING;
        return node.failed_starts > 0 || node.next_try > longest_time_exited ? State::BACKOFF : State::EXITED;
    }
    if (node.state == "failed") return node.failed_starts > 0 ? State::FATAL : State::EXITED;
    return node.state == "done" ? State::EXITED : State::STOPPED;
}

}  // namespace

Target::Target(std::string_view word) : group(word.substr(0, word.find(':'))) {
    const std::string_view rest = group.size() == word.size() ? word : word.substr(group.size() + 1);
    if (group.size() == word.size() || (!rest.empty() && rest != "*")) process = rest;
}

Snapshot::Snapshot(Tree nodes) : tree(std::move(nodes)) {
    for (const Node& node : tree) {
        if (node.depth == 1) groups.push_back({importer::decode_name(node.name), node.name});
        // A supervisor process counts as one process, since its workers belong to another supd.
        if (node.depth == 0 || (node.is_supervisor && node.file.empty())) continue;
        const Group& group = groups.back();
        processes.push_back({node.depth == 1 ? ProcessName{group.name, group.name}
                                             : importer::process_of(node.name, group.child),
                             state_of(node), node, tree[node.parent].strategy == "simple_one_for_one"});
    }
}

const Group* Snapshot::find_group(std::string_view name) const {
    const auto found = std::ranges::find(groups, name, &Group::name);
    return found == groups.end() ? nullptr : &*found;
}

const Process* Snapshot::find(const Target& target) const {
    const auto found = std::ranges::find(processes, target.name(), &Process::name);
    return found == processes.end() || !target.process ? nullptr : &*found;
}

Processes Snapshot::in_group(std::string_view name) const {
    Processes members;
    for (const Process& process : processes) {
        if (process.name.group == name) members.push_back(process);
    }
    return members;
}

Processes sorted_by_name(Processes processes) {
    std::ranges::sort(processes, [](const Process& a, const Process& b) {
        return std::tie(a.name.group, a.name.name) < std::tie(b.name.group, b.name.name);
    });
    return processes;
}

}  // namespace supctl::supervisorctl
