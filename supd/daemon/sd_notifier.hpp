#pragma once

#include <functional>
#include <string>
#include <vector>

#include "supd/loop/loop.hpp"
#include "supd/process/shared_state.hpp"

namespace supd::daemon {

// Whoever supervises supd, and listens on its NOTIFY_SOCKET: systemd, or another supd.
class SdNotifier {
public:
    // Starts to feed its watchdog, if it has one. `status_line` may give nothing, for no STATUS=.
    SdNotifier(loop::Loop& loop, process::SharedState& shared, std::function<std::string()> status_line);

    // One "NAME=value".
    void notify(std::string_view assignment);

    // Sends the status line if it has changed: now, or once for a burst of changes.
    void update_status();
    void update_status_soon();

    // From now on, keeps asking for `time` more to stop in.
    void keep_extending_timeout(Duration time);

private:
    void send();
    void feed_watchdog();
    void extend_timeout();

    process::SharedState& shared_;
    std::function<std::string()> status_line_;
    std::string sent_status_;
    std::vector<std::string> unsent_;
    Duration watchdog_interval_ = forever;
    Duration extension_{};
    loop::Timer retry_timer_;
    loop::Timer watchdog_timer_;
    loop::Timer extension_timer_;
    loop::Timer status_timer_;
};

}  // namespace supd::daemon
