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

// What Python puts before the digits.
std::string number_prefix(int64_t number, std::string_view flags, char conversion) {
    std::string prefix = number < 0 ? "-" : is_one_of('+', flags) ? "+" : is_one_of(' ', flags) ? " " : "";
    if (is_one_of('#', flags) && is_one_of(conversion, "oxX")) prefix += {'0', conversion};
    return prefix;
}

// `layout` is what stands between the name and the conversion, such as "02", "-8" or ".7".
Result<std::string> formatted(std::string value, std::string_view layout, char conversion) {
    if (conversion == 'r') value = parse_integer(value) ? value : "'" + value + "'";
    if (layout.empty() && is_one_of(conversion, "srdiu")) return value;
    if (has_reference(value)) return failure("a value that supd fills in cannot be padded");
    const std::string_view flags = take_front(layout, layout.find_first_not_of("#0- +"));
    const std::string_view width_text = take_front(layout, layout.find('.'));
    const auto width = width_text.empty() ? std::optional<uint8_t>{0} : parse_number<uint8_t>(width_text);
    const auto precision =
        layout.size() < 2 ? std::optional<uint8_t>{0} : parse_number<uint8_t>(layout.substr(1));
    if (!width || !precision) return failure("a width must be a number up to 255");
    const bool is_string = is_one_of(conversion, "sr");
    if (is_string && !layout.empty()) value.resize(std::min<size_t>(value.size(), *precision));
    if (!is_string) {
        const std::optional<int64_t> number = parse_number<int32_t>(value);
        if (!number) return failure(R"("{}" is not a number; write %(name)s for text)", value);
        const std::string prefix = number_prefix(*number, flags, conversion);
        const bool fills = is_one_of('0', flags) && !is_one_of('-', flags) && *width > prefix.size();
        const size_t digits = std::max<size_t>(*precision, fills ? *width - prefix.size() : 1);
        value =
            prefix + fmt::format(fmt::runtime(fmt::format("{{:0>{}{}}}", digits,
                                                          is_one_of(conversion, "oxX") ? conversion : 'd')),
                                 std::abs(*number));
    }
    const std::string padding(*width - std::min<size_t>(*width, value.size()), ' ');
    return is_one_of('-', flags) ? value + padding : padding + value;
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
        const size_t close = text.starts_with("%(") ? text.find(')') : 0;
        const size_t end =
            close == std::string_view::npos ? close : text.find_first_not_of("#- +.0123456789", close + 1);
        if (end == std::string_view::npos || !is_one_of(text[end], close == 0 ? "s" : "srdiuoxX")) {
            return failure(R"("{}" is not of the form %(name)s or %(name)02d; write %% for a percent sign)",
                           text.substr(0, text.find_first_of(python_blanks)));
        }
        auto value = value_of(std::string{close == 0 ? "" : text.substr(2, close - 2)});
        if (value) value = formatted(*value, text.substr(close + 1, end - close - 1), text[end]);
        if (!value) return value;
        expanded += *value;
        text.remove_prefix(end + 1);
    }
}

std::optional<int64_t> parse_integer(std::string_view text, int base) {
    text = trim(text);
    const bool is_negative = text.starts_with('-');
    if (is_negative || text.starts_with('+')) text.remove_prefix(1);
    if (base == 8 && (text.starts_with("0o") || text.starts_with("0O"))) text.remove_prefix(2);
    if (text.starts_with('_') || text.ends_with('_')) return std::nullopt;
    std::string digits{text};
    std::erase(digits, '_');
    const auto is_digit = [&](char digit) { return digit >= '0' && digit < '0' + base; };
    if (digits.empty() || !std::ranges::all_of(digits, is_digit)) return std::nullopt;
    const int64_t size = parse_number<int64_t>(digits, base).value_or(INT64_MAX);
    return is_negative ? -size : size;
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
