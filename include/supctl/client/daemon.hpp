#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "supctl/client/connection.hpp"
#include "supctl/client/node.hpp"

namespace supctl {

using protocol::Request;

// Callbacks for the lines that come before a reply. Each may be empty.
struct StreamHandlers {
    std::function<void(const std::string& message)> progress;
    std::function<void(const std::string& json)> item;
    std::function<void(uint64_t count)> missed;
    std::function<Result<>()> end_of_batch;     // after the lines of each read; an error ends the request
    std::function<void(const Sender&)> sender;  // of a successful reply
};

struct ResolvedName;

// The supd that the user addressed, or a supervisor process somewhere below it.
struct Daemon {
    std::string socket;
    Time deadline = never;
    std::string prefix;  // "" or "SUPERVISOR/", put before every name in its replies

    // The full name of this supervisor process, or empty for the top supd.
    std::string process_name() const { return prefix.substr(0, prefix.size() - 1); }

    // Sends the request and waits for its reply. Returns the reply's `result`, as JSON.
    Result<std::string> ask(Request request, const StreamHandlers& handlers = {}) const;

    // The daemon that has `SUPERVISOR/NAME`, and what it calls that child.
    Result<ResolvedName> resolve(std::string_view address) const;

    // The supervisor process that `node`, a node of this daemon, stands for.
    Daemon nested_daemon(const Node& node) const;

    // This daemon's own nodes from `name` down. An empty name is the root.
    Result<Tree> local_tree(const std::string& name = {}) const;

    // As `local_tree`, but with the children of supervisor processes filled in.
    Result<std::string> status(const request::Status& request = {}) const;
    Result<Tree> tree(const std::string& name = {}) const;
    // The whole tree, with its usage, and the counts of recoveries that only `ping` gives.
    Result<Tree> tree_for_metrics() const;

    Daemon with_timeout(Duration timeout) const;
};

struct ResolvedName {
    Daemon daemon;
    std::string name;
};

// The error of a failure line. `process` names the supervisor process that has sent it, if one has.
Error read_failure(std::string_view json, std::string_view process);

// Asks several daemons for `logs` at once, and merges their items by time. Without `follow`, only the last
// `lines` of them all are passed on.
using LogRequests = std::vector<std::pair<Daemon, request::Logs>>;
Result<std::string> ask_for_logs(const LogRequests& requests, const StreamHandlers& handlers);

}  // namespace supctl
