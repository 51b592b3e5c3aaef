#pragma once

#include <span>

#include "key.hpp"
#include "supd/spec/tree.hpp"

// The keys of [worker.NAME], [defaults], [supervisor.NAME] and [daemon].
namespace supd::config {

struct NameAtPosition {
    std::string name;
    Position position;
};

// What has been read from one child's table, before it is joined into a tree.
struct ParsedChild {
    spec::Child child;
    spec::Worker worker;
    spec::Supervisor supervisor;
    std::vector<NameAtPosition> children;
    bool enabled = true;

    std::vector<NameAtPosition> instance_uses;  // the keys that have ${instance:id}
    std::vector<std::string_view> keys_read;    // here or in [defaults]

    // For a default or a check that depends on whether another key was given.
    bool has(std::string_view key) const { return std::ranges::find(keys_read, key) != keys_read.end(); }
};

using KeyTable = std::span<const Key<ParsedChild>>;

KeyTable child_keys();       // of every child
KeyTable process_keys();     // of a worker, and of a supervisor with `file`
KeyTable worker_keys();      // of a worker only
KeyTable supervisor_keys();  // of a supervisor without `file`
KeyTable file_keys();        // of a supervisor with `file`
std::span<const Key<spec::Daemon>> daemon_keys();

}  // namespace supd::config
