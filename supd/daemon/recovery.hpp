#pragma once

#include <memory>
#include <optional>

#include "records.hpp"
#include "snapshot.hpp"
#include "supd/journal/journal.hpp"

namespace supd::daemon {

// What a daemon that has crashed had in hand, beyond what a snapshot holds.
struct Interrupted {
    journal::ActionQueue actions;
    std::optional<engine::Finished> finished;
    record::ReloadPending reload;
    std::optional<record::Cloned> unrecorded_clone;       // the record that it did not live to write
    std::vector<report::HistoryEntry> unrecorded_alerts;  // the events whose alerts it did not live to queue
    size_t checkpoint_size = 0;
    size_t journal_size = 0;
};

struct Recovered {
    Snapshot snapshot;
    Interrupted interrupted;
};

// Replays the journal. It changes nothing, so a crash in the middle of it does no harm.
Result<std::unique_ptr<Recovered>> replay_journal(const process::SharedState& shared);

// As in "the daemon (pid 7) was killed by signal KILL".
std::string describe_crash(const process::SharedState& shared);

}  // namespace supd::daemon
