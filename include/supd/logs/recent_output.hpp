#pragma once

#include <list>
#include <map>
#include <vector>

#include "supd/base/bounds.hpp"
#include "supd/logs/line.hpp"
#include "supd/logs/saved.hpp"

namespace supd::logs {

// Keeps the latest output of each worker. Over `total_bytes`, it forgets the one that has been silent
// longest.
class RecentOutput {
public:
    static constexpr size_t bytes_per_name = 32 * bounds::kib;
    static constexpr size_t total_bytes = 16 * bounds::mib;

    void add(std::string_view name, WallTime time, std::string_view lines);
    void forget(std::string_view name);

    std::vector<Line> last(std::string_view name, size_t count) const;
    std::vector<Line> last_matching(const NameFilter& accepts, size_t count) const;

    std::vector<SavedOutput> save() const;
    void restore(const std::vector<SavedOutput>& saved);

private:
    struct History {
        std::string name;
        std::vector<char> records;  // one per read, so that a flood costs a copy and no work per line

        size_t memory_used() const;
    };

    static std::vector<Line> merge(const std::vector<const History*>& histories, size_t count);

    std::list<History> histories_;  // ordered by last write, oldest first
    std::map<std::string_view, std::list<History>::iterator> by_name_;
    size_t bytes_ = 0;
    uint64_t last_sequence_ = 0;
};

}  // namespace supd::logs
