#pragma once

#include <functional>
#include <string>
#include <vector>

#include "supctl/client/connection.hpp"
#include "supctl/client/node.hpp"

namespace supctl {

using protocol::Request;

// Whoever wants the lines that come before a reply. Each member may be empty.
struct Listener {
    std::function<void(const std::string& message)> progress;
    std::function<void(const std::string& json)> item;
    std::function<void(uint64_t count)> missed;
    std::function<Result<>()> caught_up;  // with all that has arrived; an error ends the request
};

struct Addressed;

// The supd that was asked for, or a supervisor process somewhere below it.
struct Daemon {
    std::string socket;
    Time deadline = never;
    std::string prefix;  // "" or "SUPERVISOR/", which the names in all its answers get

    // The address of the supervisor process that it is, or nothing.
    std::string process() const { return prefix.substr(0, prefix.size() - 1); }

    // The result, as JSON.
    Result<std::string> ask(Request request, const Listener& listener = {}) const;

    // The daemon that has `SUPERVISOR/NAME`, and what it calls that child.
    Result<Addressed> resolve(std::string_view address) const;

    // The supervisor process that `node`, a node of this daemon, stands for.
    Daemon inside(const Node& node) const;

    // This daemon's own nodes from `name` down. An empty name is the root.
    Result<Tree> own_tree(const std::string& name = {}) const;

    // The same, showing through supervisor processes.
    Result<std::string> status(const std::string& name = {}) const;
    Result<Tree> tree(const std::string& name = {}) const;

    Daemon within(Duration patience) const;
};

struct Addressed {
    Daemon daemon;
    std::string name;
};

}  // namespace supctl
