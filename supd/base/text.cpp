#include "supd/base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace supd {
namespace {

// Counts insertions, deletions, substitutions and swaps of adjacent characters.
size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<size_t> two_rows_up(b.size() + 1);
    std::vector<size_t> row_above(b.size() + 1);
    std::vector<size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (size_t i = 1; i <= a.size(); ++i) {
        two_rows_up.swap(row_above);
        row_above.swap(row);
        row[0] = i;
        for (size_t j = 1; j <= b.size(); ++j) {
            row[j] = std::min(
                {row_above[j] + 1, row[j - 1] + 1, row_above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
            const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
            if (swapped) row[j] = std::min(row[j], two_rows_up[j - 2] + 1);
        }
    }
    return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    while (!text.empty()) {
        parts.push_back(text.substr(0, text.find(separator)));
        text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
    }
    return parts;
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
    std::string text;
    for (const std::string& word : words) {
        if (&word != words.data()) text += separator;
        text += word;
    }
    return text;
}

std::string list_in_words(const std::vector<std::string>& words, std::string_view conjunction,
                          size_t max_listed) {
    if (words.size() < 2) return join(words, "");
    const size_t leading = std::min(words.size() - 1, max_listed);
    const size_t rest = words.size() - leading;
    return fmt::format("{} {} {}", join({words.data(), words.data() + leading}, ", "), conjunction,
                       rest == 1 ? words.back() : fmt::format("{} more", rest));
}

std::string count_of(size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_size(uint64_t bytes) {
    const double megabytes = static_cast<double>(bytes) / 1e6;
    return megabytes < 1000 ? fmt::format("{:.4g}MB", megabytes) : fmt::format("{:.4g}GB", megabytes / 1000);
}

std::string keyword_form(std::string_view text) {
    std::string word{trim(text)};
    for (char& letter : word) {
        if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
        if (letter == '-') letter = '_';
    }
    return word;
}

std::optional<std::string> closest(std::string_view word, const std::vector<std::string>& candidates) {
    const std::string wanted = keyword_form(word);
    std::optional<std::string> best;
    size_t best_distance = std::clamp<size_t>((wanted.size() + 1) / 3, 1, 4) + 1;
    for (const std::string& candidate : candidates) {
        if (std::max(candidate.size(), wanted.size()) - std::min(candidate.size(), wanted.size()) >=
            best_distance)
            continue;
        if (const size_t distance = edit_distance(wanted, keyword_form(candidate));
            distance < best_distance) {
            best_distance = distance;
            best = candidate;
        }
    }
    if (best || wanted.size() < 3) return best;
    const auto completion = std::ranges::find_if(candidates, [&](const std::string& candidate) {
        return keyword_form(candidate).starts_with(wanted);
    });
    return completion == candidates.end() ? best : *completion;
}

std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates) {
    const std::optional<std::string> suggestion = closest(word, candidates);
    return suggestion ? fmt::format(R"(; did you mean "{}"?)", printable(*suggestion)) : "";
}

std::string printable(std::string_view text) {
    // Most text is plain ASCII, and a copy is several times faster than the loop below.
    if (std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte < 0x7f; }))
        return std::string{text};
    std::string shown;
    shown.reserve(text.size());
    for (size_t i = 0; i < text.size(); ++i) {
        const auto byte = static_cast<unsigned char>(text[i]);
        const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : 0);
        if (byte == '\n') {
            shown += "\\n";
        } else if ((byte < ' ' && byte != '\t') || byte == 0x7f) {
            shown += fmt::format("\\x{:02x}", byte);
        } else if (byte == 0xc2 && next >= 0x80 && next < 0xa0) {  // the C1 controls, in UTF-8
            shown += fmt::format("\\u{:04x}", next);
            ++i;
        } else {
            shown += text[i];
        }
    }
    return shown;
}

std::string shell_quote(std::string_view text) {
    const auto is_plain = [](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
               std::string_view{"_-./:@+,"}.find(letter) != std::string_view::npos;
    };
    if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string{text};
    std::string quoted = "'";
    for (const char letter : text) quoted += letter == '\'' ? std::string{R"('\'')"} : std::string{letter};
    return quoted + "'";
}

}  // namespace supd
