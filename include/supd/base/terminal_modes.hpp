#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace supd {

// The modes that a program has switched on in its terminal by escape sequences: the alternate screen, a
// hidden cursor, mouse reports and the like.
class TerminalModes {
public:
    explicit TerminalModes(uint32_t bits = 0) : bits_(bits) {}

    // Takes the program's output, in pieces of any size.
    void feed(std::string_view output);

    uint32_t bits() const { return bits_; }
    // Without the modes that a program may switch with each frame or prompt.
    uint32_t lasting_bits() const;
    bool is_full_screen() const;

    // What takes a terminal from its usual modes to these, and what takes it back.
    std::string sequences_to_enter() const;
    std::string sequences_to_leave() const;

private:
    void obey(std::string_view sequence);

    uint32_t bits_;
    std::string incomplete_sequence_;
};

inline constexpr std::string_view enter_alternate_screen = "\033[?1049h";
inline constexpr std::string_view leave_alternate_screen = "\033[?1049l";

}  // namespace supd
