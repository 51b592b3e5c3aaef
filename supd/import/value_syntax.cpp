#include "value_syntax.hpp"

#include <algorithm>
#include <optional>

#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

constexpr std::string_view python_blanks = " \t\r\n";

bool is_one_of(char letter, std::string_view letters) {
    return letters.find(letter) != std::string_view::npos;
}

std::string_view take_front(std::string_view& text, size_t count) {
    const std::string_view front = text.substr(0, count);
    text.remove_prefix(front.size());
    return front;
}

// `layout` is what stands between the name and the conversion: "02", "-8" or nothing.
Result<std::string> padded(const std::string& value, std::string_view layout, char conversion) {
    if (layout.empty()) return value;
    if (has_reference(value)) return failure("a value that supd fills in cannot be padded");
    const size_t width = parse_number<uint8_t>(layout.substr(layout.starts_with('-') ? 1 : 0)).value_or(0);
    const char fill = layout.starts_with('0') && conversion != 's' ? '0' : ' ';
    const std::string padding(width - std::min(width, value.size()), fill);
    return layout.starts_with('-') ? value + padding : padding + value;
}

// Takes what follows an opening quote, and the closing one.
std::optional<std::string> take_quoted(std::string_view& text, char quote) {
    std::string content;
    for (; !text.empty() && text.front() != quote; text.remove_prefix(1)) {
        if (quote == '"' && (text.starts_with("\\\"") || text.starts_with("\\\\"))) text.remove_prefix(1);
        content += text.front();
    }
    if (take_front(text, 1).empty()) return std::nullopt;
    return content;
}

// As shlex cuts it outside POSIX mode: a quoted text, a word, or any other character alone.
Result<std::vector<std::string_view>> tokens_of(std::string_view text) {
    const auto is_in_word = [](char letter) {
        const auto byte = static_cast<unsigned char>(letter);
        return std::isalnum(byte) != 0 || byte >= 0x80 || letter == reference_mark ||
               is_one_of(letter, "_/.+-():'\"");
    };
    std::vector<std::string_view> tokens;
    while (!(text = trim(text)).empty()) {
        if (text.front() == '#') {
            take_front(text, text.find('\n'));
        } else if (is_one_of(text.front(), "'\"")) {
            const size_t end = text.find(text.front(), 1);
            if (end == std::string_view::npos) return failure("a quote is not closed");
            tokens.push_back(take_front(text, end + 1));
        } else {
            const auto length =
                static_cast<size_t>(std::ranges::find_if_not(text, is_in_word) - text.begin());
            tokens.push_back(take_front(text, std::max<size_t>(length, 1)));
        }
    }
    return tokens;
}

std::string without_quotes(std::string_view token) {
    take_front(token, token.find_first_not_of("'\""));
    return std::string{token.substr(0, token.find_last_not_of("'\"") + 1)};
}

}  // namespace

Result<std::string> expand(std::string_view text, const Expansions& value_of) {
    std::string expanded;
    while (true) {
        expanded += take_front(text, text.find('%'));
        if (text.empty()) return expanded;
        if (text.starts_with("%%")) {
            expanded += take_front(text, 2).front();
            continue;
        }
        const size_t close = text.starts_with("%(") ? text.find(')') : std::string_view::npos;
        const size_t end =
            close == std::string_view::npos ? close : text.find_first_not_of(")-0123456789", close);
        if (end == std::string_view::npos || !is_one_of(text[end], "sdi")) {
            return failure(R"("{}" is not of the form %(name)s or %(name)02d; write %% for a percent sign)",
                           text.substr(0, text.find_first_of(python_blanks)));
        }
        auto value = value_of(std::string{text.substr(2, close - 2)});
        if (value) value = padded(*value, text.substr(close + 1, end - close - 1), text[end]);
        if (!value) return value;
        expanded += *value;
        text.remove_prefix(end + 1);
    }
}

Result<Words> split_words(std::string_view text) {
    Words found;
    while (take_front(text, text.find_first_not_of(python_blanks)), !text.empty()) {
        std::string& word = found.words.emplace_back();
        while (!text.empty() && !is_one_of(text.front(), python_blanks)) {
            const char letter = take_front(text, 1).front();
            if (letter == '\\') {
                if (text.empty()) return failure("it ends in a backslash");
                if (text.front() != reference_mark) word += take_front(text, 1);
            } else if (is_one_of(letter, "'\"")) {
                const std::optional<std::string> content = take_quoted(text, letter);
                if (!content)
                    return failure(R"(a quote is not closed; " ;" and " #" begin a comment, even in one)");
                word += *content;
            } else if (letter == reference_mark) {
                word +=
                    reference(found.unquoted_references.emplace_back(take_front(text, text.find(letter))));
                text.remove_prefix(1);
            } else {
                word += letter;
            }
        }
    }
    return found;
}

Result<Variables> split_variables(std::string_view text) {
    const auto tokens = tokens_of(text);
    if (!tokens) return tokens.error();
    Variables variables;
    for (size_t at = 0; at < tokens->size(); at += 4) {
        const std::string key{(*tokens)[at]};
        if (at + 2 >= tokens->size() || (*tokens)[at + 1] != "=") {
            return failure(R"(expected KEY="value" at "{}"; put commas between pairs, and values in quotes)",
                           key);
        }
        if (has_reference(key)) return failure("supd cannot fill in the name of a variable");
        std::erase_if(variables, [&](const auto& variable) { return variable.first == key; });
        variables.emplace_back(key, without_quotes((*tokens)[at + 2]));
    }
    return variables;
}

}  // namespace supd::importer
