#pragma once

#include <optional>

#include "supd/process/reaper.hpp"

namespace supd::keeper {

// Nothing if the deadline passes first.
inline std::optional<siginfo_t> wait_for_signal(Time deadline) {
    const sigset_t signals = process::handled_signals();
    const Duration left = deadline == never ? Duration{} : std::max(deadline - loop::now(), Duration{});
    const timespec timeout{left / 1s, (left % 1s).count()};
    siginfo_t info{};
    if (::sigtimedwait(&signals, &info, deadline == never ? nullptr : &timeout) < 0) return std::nullopt;
    return info;
}

}  // namespace supd::keeper
