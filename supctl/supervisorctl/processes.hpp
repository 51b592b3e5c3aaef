#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supctl/client/node.hpp"
#include "supd/base/enums.hpp"
#include "supd/import/names.hpp"

// A tree in supervisord's terms: each child of root is a group, and each worker in it is a process.
namespace supctl::supervisorctl {

using importer::ProcessName;

SUPD_ENUM(State, STOPPED, STARTING, RUNNING, BACKOFF, STOPPING, EXITED, FATAL);

struct Process {
    ProcessName name;
    State state = State::STOPPED;
    Node node;
    bool is_instance = false;  // of a pool, which it leaves when it is stopped

    bool is_started() const {
        return state == State::STARTING || state == State::RUNNING || state == State::BACKOFF;
    }
    bool is_down() const { return !is_started() && state != State::STOPPING; }
};

using Processes = std::vector<Process>;

struct Group {
    std::string name;
    std::string child;  // its name in the tree
};

// What a command's argument stands for: "name", "group:name", or the whole of "group:" or "group:*".
struct Target {
    std::string group;
    std::optional<std::string> process;

    explicit Target(std::string_view word);
    ProcessName name() const { return {group, process.value_or("*")}; }
    bool includes(const ProcessName& other) const {
        return other.group == group && (!process || other.name == *process);
    }
};

// The groups and processes are in start order, which is by priority.
struct Snapshot {
    Tree tree;
    std::vector<Group> groups;
    Processes processes;

    explicit Snapshot(Tree nodes);

    const Group* find_group(std::string_view name) const;
    const Process* find(const Target& target) const;  // null for a group
    Processes in_group(std::string_view name) const;
};

Processes sorted_by_name(Processes processes);

}  // namespace supctl::supervisorctl
