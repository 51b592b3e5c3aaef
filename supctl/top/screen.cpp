#include "screen.hpp"

#define NCURSES_NOMACROS  // or `erase`, `move` and `clear` would be macros
#include <curses.h>
#include <langinfo.h>
#include <termcap.h>
#include <unistd.h>

#include <clocale>
#include <cstdlib>

#include "supd/base/text.hpp"

extern const char built_in_terminfo[];  // CMakeLists.txt generates it

namespace supctl {
namespace {

void restore_terminal(SCREEN* terminal) {
    endwin();
    delscreen(terminal);
}

// Small images have no terminfo, and few machines know the newest terminals.
SCREEN* open_without_terminfo() {
    ::setenv("TERMINFO", built_in_terminfo, 1);  // ncurses takes a description there, as well as a directory
    SCREEN* terminal = newterm("screen", stdout, stdin);
    if (terminal == nullptr) return nullptr;
    // As xterm and its like send them.
    define_key("\033OH", KEY_HOME);
    define_key("\033OF", KEY_END);
    return terminal;
}

void define_colours() {
    start_color();
    use_default_colors();
    init_pair(static_cast<short>(Tone::good), COLOR_GREEN, -1);
    init_pair(static_cast<short>(Tone::busy), COLOR_YELLOW, -1);
    init_pair(static_cast<short>(Tone::bad), COLOR_RED, -1);
}

int attributes_of(Emphasis emphasis, Tone tone) {
    if (emphasis == Emphasis::selected) return A_REVERSE;
    if (emphasis == Emphasis::heading) return A_BOLD;
    if (tone == Tone::faint) return A_DIM;
    return COLOR_PAIRS > 0 ? COLOR_PAIR(static_cast<int>(tone)) : 0;
}

}  // namespace

Screen::Screen(screen* terminal) : terminal_(terminal, restore_terminal) {}

Result<Screen> Screen::open() {
    if (::isatty(STDIN_FILENO) != 1 || ::isatty(STDOUT_FILENO) != 1) {
        return usage_error("top needs a terminal; for a script there are status --json and metrics");
    }
    if (const char* type = std::getenv("TERM"); type != nullptr && std::string_view{type} == "dumb") {
        return failure(R"(top must move the cursor, but TERM is "dumb"; use status, or set TERM to xterm)");
    }
    std::setlocale(LC_CTYPE, "");
    // Asked first, because a newterm that fails leaks memory.
    const bool has_terminfo = tgetent(nullptr, nullptr) == 1;
    SCREEN* terminal = has_terminfo ? newterm(nullptr, stdout, stdin) : open_without_terminfo();
    if (terminal == nullptr) return failure("ncurses cannot set up the terminal");
    cbreak();
    noecho();
    keypad(stdscr, true);
    set_escdelay(50);
    curs_set(0);
    if (Style::of_stdout().colour && has_colors()) define_colours();
    return Screen{terminal};
}

ScreenSize Screen::size() const { return {static_cast<size_t>(COLS), static_cast<size_t>(LINES)}; }

bool Screen::has_unicode() const { return std::string_view{::nl_langinfo(CODESET)} == "UTF-8"; }

void Screen::show(const Frame& frame) const {
    werase(stdscr);
    for (int y = 0; y < LINES && y < static_cast<int>(frame.size()); ++y) {
        wmove(stdscr, y, 0);
        wclrtoeol(stdscr);  // wide characters in the row above may have run over
        size_t room = size().width;
        for (const Span& span : frame[y]) {
            const std::string text{cut_to(span.text, room)};
            room -= width_of(text);
            wattrset(stdscr, attributes_of(span.emphasis, span.tone));
            waddstr(stdscr, text.c_str());
        }
    }
    wrefresh(stdscr);
}

void Screen::leave() const { endwin(); }

int Screen::await_key(Duration timeout) const {
    wtimeout(stdscr, static_cast<int>(timeout / 1ms));
    switch (const int key = wgetch(stdscr)) {
    case ERR:
    case KEY_RESIZE: return keys::none;
    case KEY_UP: return keys::up;
    case KEY_DOWN: return keys::down;
    case KEY_PPAGE: return keys::page_up;
    case KEY_NPAGE: return keys::page_down;
    case KEY_HOME: return keys::home;
    case KEY_END: return keys::end;
    case KEY_BACKSPACE:
    case '\b': return keys::backspace;
    case KEY_ENTER: return '\n';
    default: return key;
    }
}

}  // namespace supctl
