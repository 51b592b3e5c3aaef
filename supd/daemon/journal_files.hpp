#pragma once

#include <string>

#include "records.hpp"
#include "supd/loop/loop.hpp"
#include "supd/process/shared_state.hpp"

namespace supd::daemon {

struct Snapshot;

// Keeps the journal in two files in memory, which outlive this process. Each checkpoint goes to the file that
// is not in use, so a crash always leaves one whole journal.
class JournalFiles {
public:
    // `has_grown` is called after each record for as long as the journal `wants_checkpoint`.
    JournalFiles(process::SharedState& shared, logs::Logs& logs, loop::Callback has_grown)
        : shared_(shared), logs_(logs), has_grown_(std::move(has_grown)) {}

    // Starts the journal afresh. Nothing is recorded before this, or `continue_at`.
    void checkpoint(const Snapshot& snapshot, const record::ReloadPending& reload);
    // After a replay: appends to the journal that was read, whose whole records end at `size`.
    void continue_at(size_t checkpoint_size, size_t size);

    void record(const record::Any& record);
    // True once the records are a fixed share of their checkpoint, which keeps the cost of both linear.
    bool wants_checkpoint() const;
    // True once they outweigh it several times over, which bounds the time that a replay takes.
    bool needs_checkpoint() const;

    static bool exists(const process::SharedState& shared);
    static Result<std::string> read(const process::SharedState& shared);

private:
    size_t record_bytes() const { return file_ >= 0 ? size_ - checkpoint_size_ : 0; }
    void give_up(const Error& error);

    process::SharedState& shared_;
    logs::Logs& logs_;
    loop::Callback has_grown_;
    int file_ = -1;
    size_t checkpoint_size_ = 0;
    size_t size_ = 0;
};

}  // namespace supd::daemon
