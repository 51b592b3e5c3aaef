#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "supd/base/time.hpp"

namespace supd::probes {

inline constexpr size_t notify_message_bytes = 4096;

// One datagram of systemd's notify protocol, as in sd_notify(3).
struct NotifyMessage {
    bool ready = false;
    bool stopping = false;
    std::optional<std::string> status;  // the worker's bytes, not yet escaped
    bool watchdog = false;
    bool watchdog_trigger = false;
    std::optional<Duration> watchdog_interval;  // WATCHDOG_USEC; 0 turns it off, and gives `forever`
    std::optional<Duration> extend_timeout;     // counted from now
    bool fd_store = false;
    bool fd_store_remove = false;    // only with a valid FDNAME
    std::string fd_name = "stored";  // 1 to 255 printable ASCII characters, and no ':'
    bool fd_poll = true;             // whether a stored descriptor is dropped when it hangs up
    bool barrier = false;
    std::optional<int> main_pid;
    int sender_pid = 0;  // from the kernel, not from the text

    bool operator==(const NotifyMessage&) const = default;
};

// Unknown keys and bad values are ignored. So is all of a message that is too long, holds a NUL before its
// last byte, or mixes BARRIER=1 with anything else.
NotifyMessage parse_notify_message(std::string_view datagram);

}  // namespace supd::probes
