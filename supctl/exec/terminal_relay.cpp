#include "terminal_relay.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "supd/base/files.hpp"
#include "supd/base/pseudo_terminal.hpp"

namespace supctl {
namespace {

using Chunk = std::array<char, 4096>;

// More than a pseudo-terminal holds, and a limit for a process that the command has left writing.
constexpr int most_last_chunks = 64;

// tcgetpgrp fails on a terminal that is not the controlling one, where there is no job control.
bool may_read_keys() {
    const pid_t foreground = ::tcgetpgrp(STDIN_FILENO);
    return ::isatty(STDIN_FILENO) == 1 && (foreground < 0 || foreground == ::getpgrp());
}

}  // namespace

Result<> TerminalRelay::open(uid_t user) {
    if (screen_ < 0) return {};
    Result<PseudoTerminal> terminal = open_pseudo_terminal();
    if (!terminal) return terminal.error();
    master_ = std::move(terminal->master);
    slave_ = std::move(terminal->slave);
    termios settings{};
    if (::tcgetattr(screen_, &settings) < 0) return errno_error("cannot make a terminal for the command");
    std::ignore =
        ::fchown(slave_.get(), user, static_cast<gid_t>(-1));  // for a program that opens /dev/stdout
    // The rest of a pipeline also writes to the caller's terminal, so then that one goes on translating
    // newlines.
    shows_raw_output_ = may_read_keys() && screen_ == STDOUT_FILENO;
    if (!shows_raw_output_) settings.c_oflag &= ~OPOST;
    ::tcsetattr(slave_.get(), TCSANOW, &settings);
    copy_size();
    return {};
}

Result<> TerminalRelay::enter() const {
    if (!slave_) return {};
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
        if (::isatty(fd) == 1 && ::dup2(slave_.get(), fd) < 0) return errno_error("cannot pass the terminal");
    }
    if (::ioctl(slave_.get(), TIOCSCTTY, 0) < 0) return errno_error("cannot take the terminal");
    return {};
}

void TerminalRelay::copy_size() const {
    if (winsize size{}; ::ioctl(screen_, TIOCGWINSZ, &size) == 0) ::ioctl(master_.get(), TIOCSWINSZ, &size);
}

void TerminalRelay::follow_caller() {
    if (!master_) return;
    copy_size();
    const bool had_keyboard = std::exchange(has_keyboard_, may_read_keys());
    if (!has_keyboard_) return;
    if (!had_keyboard) ::tcgetattr(STDIN_FILENO, &original_);
    termios raw = original_;
    ::cfmakeraw(&raw);
    if (!shows_raw_output_) raw.c_oflag = original_.c_oflag;
    ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

pollfd TerminalRelay::keyboard_poll() const {
    return {has_keyboard_ && keys_.empty() ? STDIN_FILENO : -1, POLLIN, 0};
}

pollfd TerminalRelay::master_poll() const {
    return {master_.get(), static_cast<short>(keys_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

void TerminalRelay::transfer(bool has_keys) {
    if (!master_) return;
    if (has_keys) {
        Chunk typed;
        const ssize_t count = ::read(STDIN_FILENO, typed.data(), typed.size());
        if (count > 0) {
            keys_.assign(typed.data(), static_cast<size_t>(count));
        } else if (count == 0 || errno != EAGAIN) {
            has_keyboard_ = false;
            master_.reset();  // the caller's terminal has hung up, and this hangs up the command's
            return;
        }
    }
    if (const ssize_t count = keys_.empty() ? 0 : ::write(master_.get(), keys_.data(), keys_.size());
        count > 0)
        keys_.erase(0, static_cast<size_t>(count));
    show_output();
}

bool TerminalRelay::show_output() {
    Chunk output;
    const ssize_t count = ::read(master_.get(), output.data(), output.size());
    if (count > 0) std::ignore = write_all(screen_, {output.data(), static_cast<size_t>(count)});
    return count > 0;
}

void TerminalRelay::finish() {
    for (int left = most_last_chunks; master_ && left > 0 && show_output();) --left;
    if (has_keyboard_) ::tcsetattr(STDIN_FILENO, TCSADRAIN, &original_);
}

}  // namespace supctl
