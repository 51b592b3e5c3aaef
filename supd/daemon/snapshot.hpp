#pragma once

#include <optional>
#include <string>
#include <vector>

#include "request_handler.hpp"
#include "supd/snapshot/engine.hpp"

namespace supd::daemon {

// All that a supd hands to the binary that takes its place. Every later release must load it. With no
// clients and no lines of output, it is also the journal's checkpoint.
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
    SavedRequests requests;
    std::vector<control::ClientId> upgrade_clients;
    Started foreground;  // its pid is 0 if there is none
    std::vector<SavedHelper> helpers;
    SavedMessages messages;
    bool needs_keeper = false;  // release 1.0.0 has none, and ignores the fields that it does not know
    report::AlertQueue alerts;
};

std::string write_snapshot(Snapshot snapshot);
Result<Snapshot> parse_snapshot(std::string_view text);
Result<Snapshot> read_snapshot(int fd);

// Those that must stay open across the exec.
std::vector<int> descriptors_of(const Snapshot& snapshot);

// A binary that has loaded a snapshot prints its release and then this. Every release looks for it.
inline constexpr std::string_view snapshot_accepted = "can load this snapshot";
// And then this, if the snapshot `needs_keeper`.
inline constexpr std::string_view keeper_offered = ", and has a keeper";

}  // namespace supd::daemon

namespace supd::snapshot {

void fields(Archive& a, daemon::Snapshot& whole);
void fields(Archive& a, daemon::SavedRun& run);
void fields(Archive& a, logs::SavedStream& stream);

}  // namespace supd::snapshot
