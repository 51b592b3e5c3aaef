#pragma once

#include <span>

#include "supd/engine/messages.hpp"

// The decisions that need no state, in OTP's words.
namespace supd::engine {

// OTP lets a death wait for as long as the start before it takes.
inline constexpr Duration longest_exit_delay = 1s;

// A child that stays up for this long is in no crash loop, however short its supervisor's `period`.
inline constexpr Duration crash_loop_uptime = 5min;
inline constexpr uint16_t crash_loop_length = 3;

// Whether a crash concerns the siblings.
bool restarts_groups(spec::Strategy strategy);

// The children that restart when the one at `crashed` dies, in start order.
std::span<const NodeId> affected(spec::Strategy strategy, std::span<const NodeId> all, size_t crashed);

bool needs_restart(const spec::Child& child, const ExitInfo& end);

// What it means that a worker's main process ended unasked.
ExitReason judge_exit(const spec::Child& child, bool was_ready, int code, int signal);

}  // namespace supd::engine
