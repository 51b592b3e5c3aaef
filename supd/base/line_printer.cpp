#include "supd/base/line_printer.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace supd {
namespace {

bool can_erase_lines(int fd) {
    const char* type = std::getenv("TERM");
    return ::isatty(fd) == 1 && (type == nullptr || std::string_view{type} != "dumb");
}

}  // namespace

LinePrinter::LinePrinter(int fd, Colour colour) : fd_(fd), colour_(colour), can_erase_(can_erase_lines(fd)) {}

size_t LinePrinter::room_after(std::string_view head) const {
    constexpr size_t least_room = 20;
    winsize size{};
    if (::ioctl(fd_, TIOCGWINSZ, &size) < 0 || size.ws_col == 0) return std::string::npos;
    const size_t taken = displayed(head).size() + 1;
    return std::max<size_t>(size.ws_col, taken + least_room) - taken;
}

void LinePrinter::append(std::string& out, const Line& line) {
    const Colour colour = line.is_plain ? Colour::dropped : colour_;
    std::string text = displayed(line.message, colour);
    // A carriage return reaches only the last row of a line that has wrapped. So a progress bar is cut to one
    // row until it is finished, and any other long line is extended and not redrawn.
    bool fits = false;
    if (line.is_unfinished && can_erase_) {
        std::string first_row = displayed(line.message, colour, room_after(line.head));
        fits = first_row == text || line.message.find('\r') != std::string_view::npos;
        if (fits) text = std::move(first_row);
    }
    if (line.is_unfinished && text.empty()) return;

    // A worker's stdout and stderr have the same name, so the name alone does not identify the line.
    const bool is_open_line =
        !open_.text.empty() && line.name == open_.name && line.message.starts_with(open_.message);
    if (is_open_line && open_.can_be_redrawn) {
        out.append("\r\033[K").append(line.head).append(text);
    } else if (is_open_line && text.starts_with(open_.text)) {
        out.append(text, open_.text.size());
    } else {
        end_line(out);
        out.append(line.head).append(text);
    }
    if (line.is_unfinished) {
        open_ = {std::string{line.name}, std::string{line.message}, std::move(text), fits};
    } else {
        open_ = {};
        out += '\n';
    }
}

void LinePrinter::end_line(std::string& out) {
    if (!std::exchange(open_, {}).text.empty()) out += '\n';
}

}  // namespace supd
