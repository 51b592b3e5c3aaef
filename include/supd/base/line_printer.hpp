#pragma once

#include <string>
#include <string_view>

#include "supd/base/escapes.hpp"

namespace supd {

// Lays out workers' lines for a person to read. A line that is still unfinished, such as a prompt or a
// progress bar, gets no newline, so that its next version can extend or redraw it. If another line comes
// first, it stays as it is, and its next version is printed in full.
class LinePrinter {
public:
    struct Line {
        std::string_view name;     // of the worker
        std::string_view head;     // printed before the message, as it is
        std::string_view message;  // the worker's bytes, from the start of the line
        bool is_unfinished = false;
        bool is_plain = false;  // its colours are dropped, even by a printer that keeps others
    };

    // The text is for `fd`, which may be a terminal. The printer does not write to it.
    LinePrinter(int fd, Colour colour);

    void append(std::string& out, const Line& line);
    // Call it before printing anything else.
    void end_line(std::string& out);

private:
    struct OpenLine {
        std::string name;
        std::string message;
        std::string text;  // empty if no line is open
        bool can_be_redrawn = false;
    };

    size_t room_after(std::string_view head) const;

    int fd_;
    Colour colour_;
    bool can_erase_;
    OpenLine open_;
};

}  // namespace supd
