#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "supd/base/result.hpp"

namespace supd {

using namespace std::chrono_literals;
using Duration = std::chrono::nanoseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr Duration forever = Duration::max();
inline constexpr Time never = Time::max();

// These additions saturate at `forever` and `never` instead of overflowing.
constexpr Duration sum(Duration a, Duration b) { return a > forever - b ? forever : a + b; }
constexpr Time after(Time start, Duration wait) { return Time{sum(start.time_since_epoch(), wait)}; }

constexpr double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// Accepts "250ms", "1.5s", "1m30s", "2h", "1d" or "0". Any other number without a unit is an error.
Result<Duration> parse_duration(std::string_view text);

// The two largest units, for people to read: "1m30s", "1.5s", "250ms", "infinity".
std::string format_duration(Duration duration);

// "2026-01-31T09:05:07.123Z"
std::string format_wall_time(std::chrono::system_clock::time_point time);

}  // namespace supd
