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

// A child while its table is read.
struct ParsedChild {
    spec::Child child;
    spec::Worker worker;
    spec::Supervisor supervisor;
    std::vector<NameAtPosition> children;

    // Whether the key has been read, where another key's default or check turns on it.
    bool has_strategy = false;
    bool has_restart = false;
    bool has_ready = false;
    bool has_start_timeout = false;

    std::vector<NameAtPosition> instance_uses;  // the keys that have ${instance:id}
};

using KeyTable = std::span<const Key<ParsedChild>>;

KeyTable child_keys();       // of every child
KeyTable process_keys();     // of a worker, and of a supervisor with `file`
KeyTable worker_keys();      // of a worker alone
KeyTable supervisor_keys();  // of a supervisor without `file`
KeyTable file_keys();        // of a supervisor with it
std::span<const Key<spec::Daemon>> daemon_keys();

}  // namespace supd::config
