#pragma once

#include <optional>
#include <string>
#include <vector>

#include "subscriptions.hpp"
#include "workers.hpp"

namespace supd::daemon {

// All that a supd hands to the binary that takes its place. Every later release must load it.
struct Snapshot {
    std::string release;
    Settings settings;
    spec::Tree tree;
    engine::State state;
    std::vector<SavedRun> runs;
    process::SavedFamilies families;
    SavedResources resources;
    logs::Saved logs;
    report::History history;
    control::SavedServer server;
    Subscribers subscribers;
    std::vector<control::ClientId> upgrade_clients;
    Started foreground;  // its pid is 0 if there is none
};

std::string write_snapshot(Snapshot snapshot);
Result<Snapshot> parse_snapshot(std::string_view text);
Result<Snapshot> read_snapshot(int fd);

// Those that must stay open across the exec.
std::vector<int> descriptors_of(const Snapshot& snapshot);

// A binary that has loaded a snapshot prints its release and then this. Every release looks for it.
inline constexpr std::string_view snapshot_accepted = "can load this snapshot";

}  // namespace supd::daemon
