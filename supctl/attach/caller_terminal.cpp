#include "caller_terminal.hpp"

#include <unistd.h>

#include "supd/base/files.hpp"

namespace supctl {

CallerTerminal::~CallerTerminal() {
    if (original_) ::tcsetattr(STDIN_FILENO, TCSANOW, &*original_);
    if (!has_shown_output_ || ::isatty(STDOUT_FILENO) != 1) return;
    // A terminal that has stalled must not keep a signal from ending the process.
    if (pollfd room{STDOUT_FILENO, POLLOUT, 0}; signals_.has_fatal() && ::poll(&room, 1, 1000) != 1) return;
    const bool needs_newline = is_in_line_ && !modes_.is_full_screen();
    std::ignore = supd::write_all(STDOUT_FILENO, modes_.sequences_to_leave() + (needs_newline ? "\r\n" : ""));
}

void CallerTerminal::take_keyboard() {
    if (termios settings{}; !original_ && ::tcgetattr(STDIN_FILENO, &settings) == 0) original_ = settings;
    if (!original_) return;
    termios raw = *original_;
    ::cfmakeraw(&raw);
    // The rest of a pipeline writes to this terminal too, and expects it to translate newlines.
    if (::isatty(STDOUT_FILENO) != 1) raw.c_oflag = original_->c_oflag;
    ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

bool CallerTerminal::show(std::string_view output) {
    if (output.empty()) return true;
    has_shown_output_ = true;
    is_in_line_ = !output.ends_with('\n');
    modes_.feed(output);
    return signals_.write(STDOUT_FILENO, output);
}

winsize size_of_caller() {
    winsize size{};
    if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0) ::ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return size;
}

}  // namespace supctl
