#include "superior.hpp"

#include "setting.hpp"
#include "supd/base/text.hpp"
#include "supd/probes/notify.hpp"

namespace supd::daemon {

Superior::Superior(loop::Loop& loop)
    : address_(variable("NOTIFY_SOCKET")),
      retry_timer_(loop, [this] { send(); }),
      watchdog_timer_(loop, [this] { feed_watchdog(); }) {
    const auto microseconds = parse_number<uint64_t>(variable("WATCHDOG_USEC")).value_or(0);
    const pid_t addressee = parse_number<pid_t>(variable("WATCHDOG_PID")).value_or(::getpid());
    if (address_.empty() || microseconds == 0 || addressee != ::getpid()) return;
    watchdog_interval_ = std::chrono::microseconds{std::min<uint64_t>(microseconds, 1h / 1us)} / 2;
    feed_watchdog();
}

void Superior::tell(std::string_view assignment) {
    if (address_.empty()) return;
    unsent_.append(assignment).append("\n");
    send();
}

void Superior::send() {
    const Result<> sent = probes::send_notification(address_, unsent_);
    if (!sent && sent.error().is_shortage()) return retry_timer_.start(50ms);
    unsent_.clear();
    retry_timer_.stop();
}

void Superior::feed_watchdog() {
    if (unsent_.empty()) tell("WATCHDOG=1");
    watchdog_timer_.start(watchdog_interval_);
}

}  // namespace supd::daemon
