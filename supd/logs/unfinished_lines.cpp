#include "supd/logs/unfinished_lines.hpp"

#include <algorithm>
#include <utility>

namespace supd::logs {
namespace {

constexpr Duration wait_for_newline = 250ms;
// A line is shown in full each time, so long ones are shown less often.
constexpr Duration pause_per_byte = std::chrono::microseconds{2};
constexpr Duration longest_pause = 5s;

}  // namespace

UnfinishedLines::UnfinishedLines(loop::Loop& loop, Show show)
    : show_(std::move(show)), timer_(loop, [this] { show_changed(); }) {}

void UnfinishedLines::note_read(int fd, WallTime time) {
    const Time soon = loop::now() + wait_for_newline;
    Entry& entry = by_fd_.try_emplace(fd, Entry{.overdue_at = soon}).first->second;
    entry.last_read = time;
    entry.is_shown = false;
    if (!timer_.is_running()) timer_.start_at(std::max(soon, earliest_next_show_));
}

std::vector<UnfinishedLines::Overdue> UnfinishedLines::overdue() const {
    const Time now = loop::now();
    std::vector<Overdue> lines;
    for (const auto& [fd, entry] : by_fd_) {
        if (entry.overdue_at <= now) lines.push_back({fd, entry.last_read});
    }
    return lines;
}

void UnfinishedLines::show_changed() {
    const Time now = loop::now();
    Duration pause{};
    bool any_waits = false;
    for (auto& [fd, entry] : by_fd_) {
        if (entry.overdue_at > now) {
            any_waits = true;
        } else if (!std::exchange(entry.is_shown, true)) {
            pause += pause_per_byte * static_cast<Duration::rep>(show_({fd, entry.last_read}));
        }
    }
    earliest_next_show_ = now + std::clamp(pause, wait_for_newline, longest_pause);
    if (any_waits) timer_.start_at(earliest_next_show_);
}

}  // namespace supd::logs
