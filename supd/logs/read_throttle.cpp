#include "supd/logs/read_throttle.hpp"

#include <fcntl.h>

#include <algorithm>

#include "supd/base/bounds.hpp"

namespace supd::logs {
namespace {

constexpr size_t large_read_bytes = 32 * bounds::kib;
constexpr Duration quick_read_interval = 5ms;
constexpr uint32_t quick_reads_in_flood = 16;
constexpr size_t busy_iteration_reads = 16;  // with this many reads, more pipes may be waiting
constexpr Duration flood_end_interval = 1s;

constexpr int default_pipe_bytes = 64 * bounds::kib;
constexpr int large_pipe_bytes = bounds::mib;
constexpr size_t max_large_pipes = 16;  // they count against the user's quota of pipe pages

}  // namespace

ReadThrottle::ReadThrottle(loop::Loop& loop, loop::Callback pause_changed, loop::Callback flood_ended)
    : pause_changed_(std::move(pause_changed)),
      flood_ended_(std::move(flood_ended)),
      after_iteration_(loop, [this] { end_iteration(); }),
      pause_timer_(loop, [this] { pause_changed_(); }),
      flood_end_timer_(loop, [this] { check_flood_ended(); }) {}

void ReadThrottle::note_read(int fd, ReadRate& read_rate, WallTime time, size_t bytes) {
    read_rate.quick_reads = time - read_rate.last_read < quick_read_interval
                                ? std::min(read_rate.quick_reads + 1, quick_reads_in_flood)
                                : 0;
    read_rate.last_read = time;
    ++iteration_.reads;
    iteration_.bytes += bytes;
    if (read_rate.quick_reads == quick_reads_in_flood || bytes >= large_read_bytes) {
        note_flood();
        // Pause only if the pipe is large: a small one would fill during the pause, and block its writer.
        if (enlarge(fd)) iteration_had_flood_ = true;
    }
    if (!enlarged_.empty()) after_iteration_.schedule();
}

void ReadThrottle::note_final_read(size_t bytes) {
    if (bytes >= large_read_bytes) note_flood();
}

void ReadThrottle::note_flood() {
    flooded_since_check_ = flood_end_timer_.is_running();
    if (!flooded_since_check_) flood_end_timer_.start(flood_end_interval);
}

bool ReadThrottle::enlarge(int fd) {
    if (std::ranges::find(enlarged_, fd) != enlarged_.end()) return true;
    if (enlarged_.size() == max_large_pipes || ::fcntl(fd, F_SETPIPE_SZ, large_pipe_bytes) < 0) return false;
    enlarged_.push_back(fd);
    return true;
}

void ReadThrottle::end_iteration() {
    const IterationTotals totals = std::exchange(iteration_, {});
    const bool read_little = totals.bytes < large_read_bytes && totals.reads < busy_iteration_reads;
    if (!std::exchange(iteration_had_flood_, false) || !read_little) return;
    pause_timer_.start(1ms);
    pause_changed_();
}

void ReadThrottle::check_flood_ended() {
    if (std::exchange(flooded_since_check_, false)) return flood_end_timer_.start(flood_end_interval);
    // A pipe that is too full to shrink stays on the list.
    std::erase_if(enlarged_, [](int fd) { return ::fcntl(fd, F_SETPIPE_SZ, default_pipe_bytes) >= 0; });
    flood_ended_();
}

}  // namespace supd::logs
