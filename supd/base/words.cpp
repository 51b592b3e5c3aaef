#include "supd/base/words.hpp"

namespace supd {

Result<Words> split_words(std::string_view line) {
    Words found;
    bool is_in_word = false;
    std::string_view quote;
    for (; !line.empty(); line.remove_prefix(1)) {
        if (quote.empty() && std::string_view{" \t\r\n"}.find(line.front()) != std::string_view::npos) {
            is_in_word = false;
            continue;
        }
        if (!std::exchange(is_in_word, true)) found.words.emplace_back();
        if (quote.empty() ? line.starts_with('"') || line.starts_with('\'') : line.starts_with(quote)) {
            quote = line.substr(0, quote.empty() ? 1 : 0);
            continue;
        }
        if (quote.empty() ? line.starts_with('\\')
                          : quote == "\"" && (line.starts_with("\\\"") || line.starts_with("\\\\"))) {
            line.remove_prefix(1);
            if (line.empty()) return failure("it ends in a backslash; remove that, or write two");
        }
        found.words.back() += line.front();
        if (quote.empty()) found.unquoted += line.front();
    }
    if (!quote.empty()) return failure("a quote is not closed; add the closing {}", quote);
    return found;
}

bool is_listed(std::string_view word, std::string_view list) {
    return word.find(' ') == std::string_view::npos &&
           list.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

}  // namespace supd
