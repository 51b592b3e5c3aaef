#include "sd_notifier.hpp"

#include "settings.hpp"
#include "supd/base/text.hpp"
#include "supd/keeper/keeper.hpp"

namespace supd::daemon {

SdNotifier::SdNotifier(loop::Loop& loop, process::SharedState& shared,
                       std::function<std::string()> status_line)
    : shared_(shared),
      status_line_(std::move(status_line)),
      retry_timer_(loop, [this] { send(); }),
      watchdog_timer_(loop, [this] { feed_watchdog(); }),
      extension_timer_(loop, [this] { extend_timeout(); }),
      status_timer_(loop, [this] { update_status(); }) {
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

void SdNotifier::update_status() {
    if (shared_.notify_socket == 0) return;
    std::string status = status_line_();
    if (status == sent_status_) return;
    std::erase_if(unsent_, [](const std::string& older) { return older.starts_with("STATUS="); });
    notify("STATUS=" + status);
    sent_status_ = std::move(status);
}

// Making the line takes a walk over the whole tree.
void SdNotifier::update_status_soon() {
    if (shared_.notify_socket != 0 && !status_timer_.is_running()) status_timer_.start(250ms);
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
