#pragma once

#include <functional>
#include <string>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/process/shared_state.hpp"

// The keeper is the process that the user started. It runs the daemon, and replaces it if it dies. It parses
// nothing and has no event loop, so that there is little in it that can crash.
//
// The two share one table of descriptors, so pipes and sockets outlive a daemon with nothing to pass along.
// Orphans fall to the keeper, and so do the workers of a daemon that has died.
namespace supd::keeper {

// Returns supd's exit status. It runs in a new process, or in this one if the system cannot make one that
// shares descriptors; `shared.keeper_pid` is then its own pid.
using DaemonMain = std::function<int(process::SharedState& shared)>;

// Returns supd's exit status: in the keeper when all is over, and in each daemon when `daemon_main` has
// returned. Signals must be blocked.
int run(char** argv, const DaemonMain& daemon_main);

// Before `run`: whether this process is a keeper that an upgrade has executed.
bool follows_upgrade();

// `supd -- COMMAND` with no tree and no socket, which needs no daemon.
int run_command(const std::vector<std::string>& argv);

// What the daemon asks of its keeper.

bool has_died(const process::SharedState& shared);

// From now on supd exits with `status`, however the daemon ends.
void announce_exit(process::SharedState& shared, int status);

// Has the keeper call listen() on the control socket too. The kernel tells clients the pid of whoever did
// that last, and they expect the one that `ping` gives.
void listen_as_keeper(process::SharedState& shared, int socket);

// Sends one "NAME=value" to supd's own NOTIFY_SOCKET. False if it should be tried again in a moment.
bool notify(process::SharedState& shared, std::string_view assignment);

// Ends the daemon, and has the keeper execute `program`, whose daemon then loads `shared.snapshot_fd`. If
// that fails, the old keeper starts one that does. Returns only where there is no keeper, and then with the
// error.
Error upgrade(process::SharedState& shared, char** argv, const std::string& program);

}  // namespace supd::keeper
