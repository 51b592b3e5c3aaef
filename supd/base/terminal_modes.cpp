#include "supd/base/terminal_modes.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "supd/base/escapes.hpp"
#include "supd/base/text.hpp"

namespace supd {
namespace {

struct Mode {
    std::string_view on;
    std::string_view off;
};

// A mode's place here is its bit in a snapshot, so add new ones at the end.
constexpr auto known_modes = std::to_array<Mode>({
    {enter_alternate_screen, leave_alternate_screen},
    {"\033[?1047h", "\033[?1047l"},  // older forms of the alternate screen
    {"\033[?47h", "\033[?47l"},
    {"\033[?25l", "\033[?25h"},      // a hidden cursor
    {"\033[?2004h", "\033[?2004l"},  // bracketed paste
    {"\033[?1h", "\033[?1l"},        // application cursor keys
    {"\033=", "\033>"},              // application keypad
    {"\033[?7l", "\033[?7h"},        // no wrapping
    {"\033[4h", "\033[4l"},          // insertion
    {"\033[?1004h", "\033[?1004l"},  // focus reports
    {"\033[?1000h", "\033[?1000l"},  // mouse reports, and their encodings
    {"\033[?1002h", "\033[?1002l"},
    {"\033[?1003h", "\033[?1003l"},
    {"\033[?1006h", "\033[?1006l"},
    {"\033[?1015h", "\033[?1015l"},
    {"\033[>4;2m", "\033[>4m"},  // xterm's and kitty's codes for keys with modifiers
    {"\033[>1u", "\033[<u"},
});
constexpr uint32_t alternate_screen_bits = 0b111;
constexpr uint32_t cursor_and_paste_bits = 0b11000;

// Programs spell the sequences for the key codes in several ways.
std::string_view usual_spelling(std::string_view sequence) {
    if (sequence.starts_with("\033[>4") && sequence.ends_with('m'))
        return sequence.ends_with(";1m") || sequence.ends_with(";2m") ? "\033[>4;2m" : "\033[>4m";
    if (sequence.starts_with("\033[>") && sequence.ends_with('u')) return "\033[>1u";
    return sequence.starts_with("\033[<") && sequence.ends_with('u') ? "\033[<u" : sequence;
}

}  // namespace

void TerminalModes::feed(std::string_view output) {
    const std::string text = std::exchange(incomplete_sequence_, {}).append(output);
    incomplete_sequence_ = visit_sequences(text, [this](std::string_view sequence) { obey(sequence); });
}

void TerminalModes::obey(std::string_view sequence) {
    // A sequence that another has cut off has no final letter, and may end with its ";".
    const bool sets_modes =
        sequence.starts_with("\033[?") && (sequence.ends_with('h') || sequence.ends_with('l'));
    if (sets_modes && sequence.find(';') != std::string_view::npos) {
        for (const std::string_view number : split(sequence.substr(3, sequence.size() - 4), ';'))
            obey(fmt::format("\033[?{}{}", number, sequence.back()));
        return;
    }
    if (sequence == "\033c") bits_ = 0;
    sequence = usual_spelling(sequence);
    for (size_t index = 0; index < known_modes.size(); ++index) {
        if (sequence == known_modes[index].on) bits_ |= 1U << index;
        if (sequence == known_modes[index].off) bits_ &= ~(1U << index);
    }
}

uint32_t TerminalModes::lasting_bits() const { return bits_ & ~cursor_and_paste_bits; }

bool TerminalModes::is_full_screen() const { return (bits_ & alternate_screen_bits) != 0; }

std::string TerminalModes::sequences_to_enter() const {
    std::string sequences;
    for (size_t index = 0; index < known_modes.size(); ++index) {
        if ((bits_ >> index & 1U) != 0) sequences += known_modes[index].on;
    }
    return sequences;
}

std::string TerminalModes::sequences_to_leave() const {
    // CAN ends a sequence that has been cut off.
    std::string sequences = incomplete_sequence_.empty() ? "" : "\030";
    for (size_t index = known_modes.size(); index-- > 0;) {
        if ((bits_ >> index & 1U) != 0) sequences += known_modes[index].off;
    }
    // Plain text in the usual character set, and no scrolling region. Resetting that moves the cursor.
    return sequences + "\033[0m\033(B\0337\033[r\0338";
}

}  // namespace supd
