#pragma once

#include <span>

#include "supd/engine/exit_info.hpp"
#include "supd/engine/ids.hpp"
#include "supd/spec/tree.hpp"

// The decisions that need no state, in OTP's words.
namespace supd::engine {

// OTP leaves an exit in a busy supervisor's mailbox for as long as the start before it takes. supd bounds it.
inline constexpr Duration longest_exit_delay = 1s;

// A child that stays up for this long is in no crash loop, however short its supervisor's `period`.
inline constexpr Duration crash_loop_uptime = 5min;
inline constexpr uint16_t crash_loop_length = 3;

// After this long, supd stops waiting for a process that it has killed.
inline constexpr Duration time_for_kill_to_work = 5s;

// For what a supervisor process with no `shutdown` timeout leaves behind when it exits.
inline constexpr Duration supervisor_process_sweep_time = 10s;

// Whether a crash concerns the siblings.
bool restarts_groups(spec::Strategy strategy);

// The children that restart when the one at `crashed` dies, in start order.
std::span<const NodeId> affected(spec::Strategy strategy, std::span<const NodeId> all, size_t crashed);

// Under `npm run` or `timeout`, one Ctrl-C arrives twice: from the terminal, and from the parent.
inline constexpr Duration time_of_one_interrupt = 250ms;

bool is_shutdown_signal(int signal);

// Whether the exit is a routine one of a worker with `recycle`.
bool is_recycled(const spec::Child& child, const ExitInfo& exit);

bool needs_restart(const spec::Child& child, const ExitInfo& exit);

// Whether it is restarted however it exits.
bool always_runs(const spec::Child& child);

// What it means that a worker's main process has exited without being asked to.
ExitReason classify_exit(const spec::Child& child, bool was_ready, int code, int signal);

// How long something that belongs to this child may take to end, even if the child has `brutal_kill`.
Duration grace_period(const spec::Child& child);

bool uses_notify_socket(const spec::Worker& worker);

// Whether anything but its exit is watched: a readiness condition, its health or its notify socket.
bool has_checks(const spec::Worker& worker);

}  // namespace supd::engine
