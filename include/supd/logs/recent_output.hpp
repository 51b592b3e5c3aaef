#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "supd/base/bounds.hpp"
#include "supd/logs/line.hpp"
#include "supd/logs/saved.hpp"

namespace supd::logs {

// The last lines of some workers as they were at one moment, to be taken one by one, oldest first. It shares
// their buffers with the RecentOutput, which copies a shared buffer before it writes to it.
class Replay {
public:
    size_t left() const { return left_; }
    WallTime next_time() const;
    Line take();
    size_t memory_used() const;  // a shared buffer is divided among its owners

private:
    friend class RecentOutput;

    struct Cursor {
        std::string name;
        std::shared_ptr<const std::vector<char>> records;
        size_t record_offset = 0;
        size_t line_offset = 0;  // within that record's lines
        uint64_t sequence = 0;   // of that record
    };

    std::vector<Cursor> heap_;  // the oldest record is on top
    size_t left_ = 0;
};

// Keeps the latest output of each worker. Over `total_bytes`, it forgets the one that has been silent
// longest.
class RecentOutput {
public:
    static constexpr size_t bytes_per_name = 32 * bounds::kib;
    static constexpr size_t long_line_bytes = bytes_per_name / 4;  // what is kept of one that does not fit
    static constexpr size_t total_bytes = 16 * bounds::mib;

    void add(std::string_view name, WallTime time, std::string_view lines,
             StandardStream stream = StandardStream::out);
    void begin_run(std::string_view name);
    void forget(std::string_view name);

    Replay last(std::string_view name, size_t count, WallTime since = {}) const;
    Replay last_of_run(std::string_view name, size_t count) const;
    Replay last_matching(const NameFilter& accepts, size_t count, WallTime since = {}) const;

    std::vector<SavedOutput> save() const;
    void restore(const std::vector<SavedOutput>& saved);

private:
    struct History {
        std::string name;
        // One record per read, so that a flood costs a copy and no work per line.
        std::shared_ptr<std::vector<char>> records = std::make_shared<std::vector<char>>();
        uint64_t end_of_earlier_runs = 0;  // a record's sequence

        size_t memory_used() const;
    };

    static Replay replay_of(const std::vector<const History*>& histories, size_t count, WallTime since = {});

    std::list<History> histories_;  // ordered by last write, oldest first
    std::map<std::string_view, std::list<History>::iterator> by_name_;
    size_t bytes_ = 0;
    uint64_t last_sequence_ = 0;
};

}  // namespace supd::logs
