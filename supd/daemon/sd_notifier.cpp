#include "sd_notifier.hpp"

#include "settings.hpp"
#include "supd/base/text.hpp"
#include "supd/keeper/keeper.hpp"

namespace supd::daemon {

SdNotifier::SdNotifier(loop::Loop& loop, process::SharedState& shared)
    : shared_(shared),
      retry_timer_(loop, [this] { send(); }),
      watchdog_timer_(loop, [this] { feed_watchdog(); }),
      extension_timer_(loop, [this] { extend_timeout(); }) {
    const auto microseconds = parse_number<uint64_t>(own_variable("WATCHDOG_USEC")).value_or(0);
    const pid_t watchdog_pid = parse_number<pid_t>(own_variable("WATCHDOG_PID")).value_or(shared.keeper_pid);
    if (shared.notify_socket == 0 || microseconds == 0 || watchdog_pid != shared.keeper_pid) return;
    watchdog_interval_ = std::chrono::microseconds{std::min<uint64_t>(microseconds, 1h / 1us)} / 2;
    feed_watchdog();
}

void SdNotifier::notify(std::string_view assignment) {
    unsent_.emplace_back(assignment);
    send();
}

void SdNotifier::send() {
    while (!unsent_.empty() && keeper::notify(shared_, unsent_.front())) unsent_.erase(unsent_.begin());
    retry_timer_.start(unsent_.empty() ? forever : 50ms);
}

void SdNotifier::keep_extending_timeout(Duration time) {
    extension_ = time;
    extend_timeout();
}

void SdNotifier::extend_timeout() {
    if (unsent_.empty()) notify(fmt::format("EXTEND_TIMEOUT_USEC={}", extension_ / 1us));
    extension_timer_.start(extension_ / 4);
}

void SdNotifier::feed_watchdog() {
    if (unsent_.empty()) notify("WATCHDOG=1");
    watchdog_timer_.start(watchdog_interval_);
}

}  // namespace supd::daemon
