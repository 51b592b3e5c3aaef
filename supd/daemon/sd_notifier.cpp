#include "sd_notifier.hpp"

#include "settings.hpp"
#include "supd/base/text.hpp"
#include "supd/probes/notify.hpp"

namespace supd::daemon {

SdNotifier::SdNotifier(loop::Loop& loop)
    : address_(own_variable("NOTIFY_SOCKET")),
      retry_timer_(loop, [this] { send(); }),
      watchdog_timer_(loop, [this] { feed_watchdog(); }),
      extension_timer_(loop, [this] { extend_timeout(); }) {
    const auto microseconds = parse_number<uint64_t>(own_variable("WATCHDOG_USEC")).value_or(0);
    const pid_t watchdog_pid = parse_number<pid_t>(own_variable("WATCHDOG_PID")).value_or(::getpid());
    if (address_.empty() || microseconds == 0 || watchdog_pid != ::getpid()) return;
    watchdog_interval_ = std::chrono::microseconds{std::min<uint64_t>(microseconds, 1h / 1us)} / 2;
    feed_watchdog();
}

void SdNotifier::notify(std::string_view assignment) {
    if (address_.empty()) return;
    unsent_.append(assignment).append("\n");
    send();
}

void SdNotifier::send() {
    const Result<> sent = probes::send_notification(address_, unsent_);
    if (!sent && sent.error().is_shortage()) return retry_timer_.start(50ms);
    unsent_.clear();
    retry_timer_.stop();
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
