#include "conversation.hpp"

#include <fmt/format.h>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"

namespace supctl::listener {
namespace {

constexpr std::string_view ready_line = "READY\n";
constexpr std::string_view result_word = "RESULT ";
constexpr size_t longest_answer = 16 * supd::bounds::mib;
constexpr size_t quoted_bytes = 60;

}  // namespace

Conversation::Outcome Conversation::read(std::string_view bytes) {
    Outcome outcome = Outcome::nothing;
    if (state_ != State::broken) unread_ += bytes;
    while (take_step(outcome)) {
    }
    return outcome;
}

// Returns whether another step may follow.
bool Conversation::take_step(Outcome& outcome) {
    switch (state_) {
    case State::awaits_ready:
        if (unread_.size() < ready_line.size()) return false;
        if (!unread_.starts_with(ready_line)) return give_up("READY");
        unread_.erase(0, ready_line.size());
        state_ = State::ready;
        return true;
    case State::ready: return !unread_.empty() && give_up("nothing");
    case State::awaits_result_line: {
        const size_t end = unread_.find('\n');
        if (end == std::string::npos && unread_.size() < longest_answer) return false;
        const std::string_view line = std::string_view{unread_}.substr(0, end);
        const auto size =
            supd::parse_number<size_t>(supd::trim(line.substr(std::min(line.size(), result_word.size()))));
        if (!size || *size > longest_answer || end == std::string::npos) {
            outcome = Outcome::rejected;
            return give_up("RESULT and a length");
        }
        result_size_ = *size;
        unread_.erase(0, end + 1);
        state_ = State::awaits_result;
        return true;
    }
    case State::awaits_result: {
        if (unread_.size() < result_size_) return false;
        const std::string_view result = std::string_view{unread_}.substr(0, result_size_);
        outcome =
            (takes_any_result_ ? result != "FAIL" : result == "OK") ? Outcome::accepted : Outcome::rejected;
        unread_.erase(0, result_size_);
        state_ = State::awaits_ready;
        return true;
    }
    case State::broken: break;
    }
    return false;
}

bool Conversation::give_up(std::string_view expected) {
    violation_ = fmt::format(R"(wrote "{}" where {} was due)",
                             supd::printable(unread_.substr(0, quoted_bytes)), expected);
    unread_.clear();
    state_ = State::broken;
    return false;
}

}  // namespace supctl::listener
