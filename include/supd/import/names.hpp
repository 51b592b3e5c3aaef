#pragma once

#include <string>
#include <string_view>

// Between supervisord's names for groups and processes, and the names of children in the translated tree.
//
// Each group is a child of root. It is a worker if its only process has the group's name, and otherwise a
// supervisor with one worker for each process.
namespace supd::importer {

struct ProcessName {
    std::string group;
    std::string name;

    // As supervisorctl prints it: "group:name", or "name" if the two are the same.
    std::string full() const { return group == name ? name : group + ":" + name; }

    bool operator==(const ProcessName&) const = default;
};

// Percent-encodes what a child's name cannot hold, and also "%", ":" and the name "root". The child of root
// for a group is named encode_name(group).
std::string encode_name(std::string_view name);
std::string decode_name(std::string_view name);

// `is_unique` says that no other process, and no group that becomes a supervisor, has the process's name.
// A worker that is a child of root always has its group's name.
std::string worker_name(const ProcessName& process, bool is_unique);

// The program of a worker whose `command` is empty or cannot be split into words.
inline constexpr std::string_view unusable_program = "(invalid command)";

// The process that `worker`, a child of `supervisor`, stands for.
ProcessName process_of(std::string_view worker, std::string_view supervisor);

}  // namespace supd::importer
