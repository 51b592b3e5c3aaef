#pragma once

#include <cstddef>
#include <functional>

#include "supd/base/time.hpp"
#include "supd/process/family_tag.hpp"

// The functions that end processes block, and return as soon as no process is left.
namespace supd::process {

// `thorough` also reads every process's environment. That is slow, so use it only when there is a sign that
// the previous supd was killed.
enum class SearchDepth : uint8_t { quick, thorough };

// Ends the processes that a killed supd on the same socket left running: TERM, then KILL after `grace`.
// Returns how many there were. Call it after binding the socket and before any spawn, and never after an
// upgrade. Does nothing as PID 1, or with no socket.
size_t kill_leftovers(const DaemonId& self, SearchDepth depth, Duration grace = 3s);

// Gives this process the tag of a daemon, by which `wait_for_earlier_daemon` knows it.
void tag_as_daemon(const DaemonId& self);

// A daemon whose keeper has been killed is stopping its tree in order. If there is one on this socket, this
// calls `on_wait` and waits until it has gone or `gives_up` says so. Returns whether there was one.
bool wait_for_earlier_daemon(const DaemonId& self, const std::function<void(pid_t)>& on_wait,
                             const std::function<bool()>& gives_up);

// For a keeper that has no daemon to do it in order: TERM to all its descendants, and KILL after `grace`.
void terminate_descendants(Duration grace = 5s);

// True for a zombie too.
bool has_exited(pid_t pid);

// Whether a process has been forked, and has executed no program since. It is true of one that has been
// reaped, since only its exit status can then tell. It is false of a live one that /proc does not show.
bool may_be_before_exec(pid_t pid);

}  // namespace supd::process
