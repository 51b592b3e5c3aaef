#pragma once

#include <string>
#include <vector>

#include "supd/loop/loop.hpp"
#include "supd/process/shared_state.hpp"

namespace supd::daemon {

// Whoever supervises supd, and listens on its NOTIFY_SOCKET: systemd, or another supd.
class SdNotifier {
public:
    // Starts to feed its watchdog, if it has one.
    SdNotifier(loop::Loop& loop, process::SharedState& shared);

    // One "NAME=value".
    void notify(std::string_view assignment);

    // From now on, keeps asking for `time` more to stop in.
    void keep_extending_timeout(Duration time);

private:
    void send();
    void feed_watchdog();
    void extend_timeout();

    process::SharedState& shared_;
    std::vector<std::string> unsent_;
    Duration watchdog_interval_ = forever;
    Duration extension_{};
    loop::Timer retry_timer_;
    loop::Timer watchdog_timer_;
    loop::Timer extension_timer_;
};

}  // namespace supd::daemon
