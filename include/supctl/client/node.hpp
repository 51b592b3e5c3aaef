#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supctl/client/exit_status.hpp"
#include "supd/base/time.hpp"

namespace supctl {

// A node of `status`, with those fields of docs/protocol.md that supctl uses.
struct Node {
    std::string name;
    std::string state;
    std::string strategy;
    std::string reason;
    std::string spawn_error;
    std::string status_text;
    std::string file;
    std::string socket;
    std::string unreachable;
    std::string owner;
    std::vector<std::string> links;
    std::vector<std::string> monitors;
    std::optional<Duration> uptime;
    std::optional<Duration> next_try;
    std::optional<Duration> ended;  // since the Unix epoch
    // Of a scheduled worker, since the Unix epoch.
    std::optional<Duration> next_run;
    std::optional<Duration> last_run;
    std::optional<Duration> last_success;
    // supctl measures these two: see `add_usage`.
    std::optional<uint64_t> memory_bytes;
    std::optional<Duration> cpu_time;
    Duration period{};
    uint64_t restarts = 0;
    std::optional<uint32_t> intensity;
    std::optional<uint32_t> recoveries;  // of the root and of supervisor processes; see `tree_for_metrics`
    uint32_t recent_restarts = 0;
    uint32_t failed_starts = 0;
    uint32_t instances = 0;         // that a pool is to have
    uint32_t running_children = 0;  // without those that have an owner
    uint32_t pid = 0;
    uint32_t index = 0;   // in its Tree
    uint32_t parent = 0;  // an index; the first node is its own parent
    uint16_t depth = 0;
    bool is_last = true;  // among its siblings
    bool is_supervisor = false;
    bool stopped_by_hand = false;
    bool added_by_hand = false;
    bool optional = false;
    bool crash_loop = false;
    bool extra = false;
    bool outdated = false;

    std::string_view type() const { return is_supervisor ? "supervisor" : "worker"; }
};

// In start order, each supervisor before its children. It is never empty.
using Tree = std::vector<Node>;

Result<Tree> parse_tree(std::string_view status);

// For a caller that needs no Tree. Each node is passed on when it is complete, which is after its children.
using NodeVisitor = std::function<void(const Node&)>;
Result<> read_nodes(std::string_view status, const NodeVisitor& visit);

// What follows a child's name in a sentence: "is stopped", "has failed".
std::string state_in_words(const std::string& state);

}  // namespace supctl
