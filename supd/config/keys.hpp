#pragma once

#include <span>

#include "key.hpp"
#include "supd/spec/tree.hpp"

// The keys of [worker.NAME], [defaults], [supervisor.NAME] and [daemon].
namespace supd::config {

struct Mention {
    std::string name;
    Position position;
};

// A child while its table is read.
struct Draft {
    spec::Child child;
    spec::Worker worker;
    spec::Supervisor supervisor;
    std::vector<Mention> children;

    // Whether the key has been read, where another key's default or check turns on it.
    bool has_strategy = false;
    bool has_restart = false;
    bool has_ready = false;
    bool has_start_timeout = false;

    std::vector<Mention> instance_uses;  // the keys that have ${instance:id}
};

using DraftKeys = std::span<const Key<Draft>>;

DraftKeys child_keys();       // of every child
DraftKeys process_keys();     // of a worker, and of a supervisor with `file`
DraftKeys worker_keys();      // of a worker alone
DraftKeys supervisor_keys();  // of a supervisor without `file`
DraftKeys file_keys();        // of a supervisor with it
std::span<const Key<spec::Daemon>> daemon_keys();

}  // namespace supd::config
