#pragma once

#include <memory>

#include "rows.hpp"
#include "supctl/client/connection.hpp"

struct screen;

namespace supctl {

// Any other key is its character.
namespace keys {
inline constexpr int none = -1;
inline constexpr int up = -2;
inline constexpr int down = -3;
inline constexpr int page_up = -4;
inline constexpr int page_down = -5;
inline constexpr int home = -6;
inline constexpr int end = -7;
inline constexpr int escape = 27;
inline constexpr int backspace = 127;
}  // namespace keys

// The terminal, through ncurses. Destroying it restores the terminal's modes.
class Screen {
public:
    static Result<Screen> open();

    ScreenSize size() const;
    bool has_unicode() const;
    void show(const Frame& frame) const;
    void leave() const;  // gives the terminal back, until the next `show`

    // Returns early, with no key, when the terminal is resized.
    int await_key(Duration timeout) const;

private:
    explicit Screen(screen* terminal);

    std::unique_ptr<screen, void (*)(screen*)> terminal_;
};

}  // namespace supctl
