#include "supd/logs/worker_terminal.hpp"

#include <sys/ioctl.h>
#include <termios.h>

#include "supd/base/text.hpp"
#include "supd/logs/format.hpp"

namespace supd::logs {

std::string WorkerTerminal::without_blank_runs(std::string_view lines) {
    std::string kept;
    while (!lines.empty()) {
        const std::string_view line = take_line(lines);
        blank_lines_in_a_row = line.empty() ? blank_lines_in_a_row + 1 : 0;
        if (blank_lines_in_a_row <= 2) kept.append(line).push_back('\n');
    }
    return kept;
}

Result<PseudoTerminal> open_worker_terminal() {
    Result<PseudoTerminal> terminal = open_pseudo_terminal();
    if (!terminal)
        return Error{terminal.error().message + ", or else set tty = false", terminal.error().code};
    const winsize size{.ws_row = 24, .ws_col = 80};
    ::ioctl(terminal->slave.get(), TIOCSWINSZ, &size);
    termios settings{};
    ::tcgetattr(terminal->slave.get(), &settings);
    // With IXON, a Ctrl-S before a detach would block the worker's output for ever.
    settings.c_iflag = (settings.c_iflag & ~IXON) | IUTF8;
    ::tcsetattr(terminal->slave.get(), TCSANOW, &settings);
    return terminal;
}

std::string_view remove_cr_before_lf(std::span<char> bytes) {
    size_t kept = 0;
    for (size_t at = 0; at < bytes.size(); ++at) {
        if (bytes[at] != '\r' || at + 1 == bytes.size() || bytes[at + 1] != '\n') bytes[kept++] = bytes[at];
    }
    return {bytes.data(), kept};
}

std::string outside_full_screen(std::string_view text, bool& is_inside) {
    std::string outside;
    while (true) {
        const std::string_view sequence = is_inside ? leave_alternate_screen : enter_alternate_screen;
        const size_t found = text.find(sequence);
        if (!is_inside) outside += text.substr(0, found);
        if (found == std::string_view::npos) return outside;
        text.remove_prefix(found + sequence.size());
        is_inside = !is_inside;
    }
}

bool looks_like_prompt(std::string_view line) {
    constexpr size_t longest_prompt = 200;
    const std::string shown = displayed(shortened_line(line, 4 * longest_prompt));
    const std::string_view text = trim(shown);
    if (text.empty() || text.size() > longest_prompt || text.find('%') != std::string_view::npos)
        return false;
    const std::string_view endings = shown.ends_with(' ') ? ">:?)]$#" : ">:?";
    return endings.find(text.back()) != std::string_view::npos;
}

}  // namespace supd::logs
