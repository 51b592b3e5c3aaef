#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include <optional>

#include "caught_signals.hpp"
#include "supd/base/terminal_modes.hpp"

namespace supctl {

// The caller's stdin and stdout, either of which may be no terminal. Destroying it undoes its own settings,
// and those that the worker's output has made.
class CallerTerminal {
public:
    explicit CallerTerminal(const CaughtSignals& signals) : signals_(signals) {}
    CallerTerminal(const CallerTerminal&) = delete;
    CallerTerminal& operator=(const CallerTerminal&) = delete;
    ~CallerTerminal();

    // Has every key passed on as it is, Ctrl-C included. A shell undoes that when it suspends the process.
    void take_keyboard();
    bool show(std::string_view output);
    // Some programs draw a whole screen without the alternate one, but they too set modes.
    bool shows_drawing() const { return modes_.lasting_bits() != 0; }

private:
    const CaughtSignals& signals_;
    std::optional<termios> original_;
    supd::TerminalModes modes_;
    bool has_shown_output_ = false;
    bool is_in_line_ = false;
};

// All 0 if the caller has no terminal.
winsize size_of_caller();

}  // namespace supctl
