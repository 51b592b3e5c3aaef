#include "supd/base/signals.hpp"

#include <csignal>

#include "supd/base/text.hpp"

namespace supd {

std::string signal_name(int signal) {
    if (const char* name = ::sigabbrev_np(signal)) return name;
    if (signal == SIGRTMIN) return "RTMIN";
    if (signal > SIGRTMIN && signal <= SIGRTMAX) return fmt::format("RTMIN+{}", signal - SIGRTMIN);
    return std::to_string(signal);
}

std::vector<std::string> signal_names() {
    std::vector<std::string> names;
    for (int signal = 1; signal <= SIGRTMAX; ++signal) {
        if (signal <= SIGSYS || signal >= SIGRTMIN) names.push_back(signal_name(signal));
    }
    return names;
}

Result<int> parse_signal(std::string_view text) {
    std::string word = keyword_form(text);
    if (word.starts_with("sig")) word.erase(0, word.starts_with("sig_") ? 4 : 3);
    if (word == "io") return SIGIO;
    if (word == "iot") return SIGABRT;
    if (word == "cld") return SIGCHLD;
    if (word == "rtmax") return SIGRTMAX;
    const std::optional<int> number = parse_number<int>(word);
    for (int signal = 1; signal <= SIGRTMAX; ++signal) {
        if (signal == number || keyword_form(signal_name(signal)) == word) return signal;
    }
    const std::string hint = number ? "" : did_you_mean(word, signal_names());
    return failure(R"("{}" is not a signal{})", printable(text),
                   hint.empty() ? "; use a name such as TERM, INT, HUP or USR1" : hint);
}

}  // namespace supd
