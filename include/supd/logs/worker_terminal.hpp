#pragma once

#include <span>

#include "supd/base/pseudo_terminal.hpp"
#include "supd/base/terminal_modes.hpp"
#include "supd/logs/logs.hpp"

namespace supd::logs {

// What a stream has in addition if its worker has `tty`.
struct WorkerTerminal {
    // Programs clear a terminal by scrolling it with blank lines. This keeps two in a row.
    std::string without_blank_runs(std::string_view lines);

    TerminalModes modes;
    bool discards_output = false;
    bool lines_are_in_full_screen = false;  // as `modes`, but at the end of the last whole line
    size_t blank_lines_in_a_row = 0;
    Time next_hint{};
    Logs::TerminalFollower follower;
};

// With a worker's usual size and settings.
Result<PseudoTerminal> open_worker_terminal();

// Rewrites `bytes` in place, and returns what is left of them.
std::string_view remove_cr_before_lf(std::span<char> bytes);

// Leaves out what is drawn on the alternate screen, as a terminal's scrollback does. `is_inside` says whether
// `text` begins there, and then whether it ends there.
std::string outside_full_screen(std::string_view text, bool& is_inside);

// `line` is unfinished. Progress bars and the likes of "Compiling... " are not prompts.
bool looks_like_prompt(std::string_view line);

}  // namespace supd::logs
