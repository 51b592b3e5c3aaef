#pragma once

#include <poll.h>
#include <sys/types.h>
#include <termios.h>

#include <string>

#include "supctl/client/exit_status.hpp"
#include "supd/base/unique_fd.hpp"

namespace supctl {

// A pseudo-terminal that stands in for the caller's terminal. If the caller has none, every call does
// nothing.
class TerminalRelay {
public:
    explicit TerminalRelay(int screen) : screen_(screen) {}

    Result<> open(uid_t user);
    // In the child, once it has a session: replaces each of its streams that is a terminal.
    Result<> enter() const;

    // Copies the window's size, and takes over the keyboard if stdin is one and this process is in the
    // foreground.
    void follow_caller();
    pollfd keyboard_poll() const;
    pollfd master_poll() const;
    void transfer(bool has_keys);
    // Shows the last output, and gives the keyboard back.
    void finish();

private:
    bool show_output();
    void copy_size() const;

    int screen_;
    UniqueFd master_;
    UniqueFd slave_;  // kept open, so that `master_` never reports a hangup
    termios original_{};
    bool shows_raw_output_ = false;
    bool has_keyboard_ = false;
    std::string keys_;  // typed, and not yet taken by the pseudo-terminal
};

}  // namespace supctl
