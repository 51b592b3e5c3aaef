#pragma once

#include <poll.h>

#include <array>
#include <csignal>
#include <span>
#include <string_view>

#include "supd/base/time.hpp"

namespace supctl {

// While it lives, signals only interrupt its own two calls, so that the terminal can be restored first. Only
// one may exist at a time.
class CaughtSignals {
public:
    CaughtSignals();
    CaughtSignals(const CaughtSignals&) = delete;
    CaughtSignals& operator=(const CaughtSignals&) = delete;
    ~CaughtSignals();  // raises the one that has asked the process to end

    void poll(std::span<pollfd> watched, supd::Time deadline) const;
    // Returns false if it fails, or if a signal asks the process to end while the reader is stalled.
    bool write(int fd, std::string_view bytes) const;

    bool has_fatal() const;
    bool take_resize_or_continue();

private:
    // TSTP is caught and dropped, as it would suspend this process and leave the terminal raw.
    static constexpr std::array numbers{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1, SIGUSR2,
                                        SIGALRM, SIGPIPE, SIGTSTP, SIGWINCH, SIGCONT};

    std::array<struct sigaction, numbers.size()> earlier_actions_{};
    sigset_t earlier_mask_{};
};

}  // namespace supctl
