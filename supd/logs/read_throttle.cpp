#include "supd/logs/read_throttle.hpp"

#include <fcntl.h>

#include <algorithm>

#include "supd/base/bounds.hpp"

namespace supd::logs {
namespace {

constexpr size_t thick_bytes = 32 * bounds::kib;
constexpr Duration streak_gap = 5ms;
constexpr uint32_t flood_streak = 16;
constexpr size_t busy_turn_reads = 16;  // more pipes may be waiting than one turn reads
constexpr Duration calm_time = 1s;

constexpr int usual_pipe_bytes = 64 * bounds::kib;
constexpr int large_pipe_bytes = bounds::mib;
constexpr size_t most_large_pipes = 16;  // they count against the user's quota of pipe pages

}  // namespace

ReadThrottle::ReadThrottle(loop::Loop& loop, loop::Callback nap_changed, loop::Callback calm)
    : nap_changed_(std::move(nap_changed)),
      calm_(std::move(calm)),
      after_turn_(loop, [this] { end_turn(); }),
      nap_(loop, [this] { nap_changed_(); }),
      calm_check_(loop, [this] { check_calm(); }) {}

void ReadThrottle::note_read(int fd, Flow& flow, WallTime time, size_t bytes) {
    flow.streak = time - flow.last_read < streak_gap ? std::min(flow.streak + 1, flood_streak) : 0;
    flow.last_read = time;
    ++turn_.reads;
    turn_.bytes += bytes;
    if (flow.streak == flood_streak || bytes >= thick_bytes) {
        note_flood();
        // A small pipe would fill during the nap, and stall its writer.
        if (enlarge(fd)) turn_had_flood_ = true;
    }
    if (!enlarged_.empty()) after_turn_.schedule();
}

void ReadThrottle::note_last_read(size_t bytes) {
    if (bytes >= thick_bytes) note_flood();
}

void ReadThrottle::note_flood() {
    flooded_lately_ = calm_check_.is_running();
    if (!flooded_lately_) calm_check_.start(calm_time);
}

bool ReadThrottle::enlarge(int fd) {
    if (std::ranges::find(enlarged_, fd) != enlarged_.end()) return true;
    if (enlarged_.size() == most_large_pipes || ::fcntl(fd, F_SETPIPE_SZ, large_pipe_bytes) < 0) return false;
    enlarged_.push_back(fd);
    return true;
}

void ReadThrottle::end_turn() {
    const Turn turn = std::exchange(turn_, {});
    const bool thin = turn.bytes < thick_bytes && turn.reads < busy_turn_reads;
    if (!std::exchange(turn_had_flood_, false) || !thin) return;
    nap_.start(1ms);
    nap_changed_();
}

void ReadThrottle::check_calm() {
    if (std::exchange(flooded_lately_, false)) return calm_check_.start(calm_time);
    // A pipe that is too full to shrink stays on the list.
    std::erase_if(enlarged_, [](int fd) { return ::fcntl(fd, F_SETPIPE_SZ, usual_pipe_bytes) >= 0; });
    calm_();
}

}  // namespace supd::logs
