#include "supd/process/dotenv.hpp"

#include <algorithm>

#include "supd/base/text.hpp"

namespace supd::process {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '.' ||
           c == '-';
}

enum class Dialect : uint8_t { dotenv, systemd };

class DotenvParser {
public:
    DotenvParser(std::string_view text, std::string_view file, Dialect dialect)
        : text_(text), file_(file), dialect_(dialect) {}

    Result<std::vector<EnvVariable>> parse() {
        if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
            return error_at(0, "the file is in UTF-16; save it as UTF-8");
        }
        if (const size_t nul = text_.find('\0'); nul != std::string_view::npos) {
            return error_at(nul, "a NUL byte cannot be in the environment; save the file as UTF-8 text");
        }
        if (const size_t lone_cr = find_lone_cr(); lone_cr != std::string_view::npos) {
            return error_at(lone_cr, "a line ends with CR alone; save the file with LF or CRLF line endings");
        }
        take("\xEF\xBB\xBF");
        std::vector<EnvVariable> variables;
        while (offset_ < text_.size()) {
            take_while(is_blank);
            if (dialect_ == Dialect::systemd && peek() == ';') skip_to_line_end();
            if (skip_blank_line_end()) continue;
            Result<EnvVariable> variable = assignment();
            if (!variable) return variable.error();
            variables.push_back(std::move(*variable));
        }
        return variables;
    }

private:
    Error error_at(size_t offset, std::string_view problem) const {
        const auto line = 1 + std::count(text_.begin(), text_.begin() + offset, '\n');
        return failure("{}:{}: {}", printable(file_), line, problem);
    }

    size_t find_lone_cr() const {
        for (size_t at = 0; at + 1 < text_.size(); ++at) {
            if (text_[at] == '\r' && text_[at + 1] != '\n' && text_[at + 1] != '\r') return at;
        }
        return std::string_view::npos;
    }

    char peek() const { return offset_ < text_.size() ? text_[offset_] : '\n'; }

    bool take(std::string_view expected) {
        if (!text_.substr(offset_).starts_with(expected)) return false;
        offset_ += expected.size();
        return true;
    }

    template <typename Test>
    std::string_view take_while(Test test) {
        const size_t start = offset_;
        while (peek() != '\n' && test(peek())) ++offset_;
        return text_.substr(start, offset_ - start);
    }

    void skip_to_line_end() {
        take_while([](char) { return true; });
    }

    bool take_continuation() { return dialect_ == Dialect::systemd && (take("\\\n") || take("\\\r\n")); }

    // Skips to the next line, if only blanks and a comment are left on this one.
    bool skip_blank_line_end() {
        take_while(is_blank);
        if (peek() == '#') skip_to_line_end();
        return offset_ == text_.size() || take("\n");
    }

    Result<EnvVariable> assignment() {
        std::string_view name = take_while(is_name_character);
        take_while(is_blank);
        if (name == "export" && peek() != '=') {
            name = take_while(is_name_character);
            take_while(is_blank);
        }
        if (take("\u00A0")) return error_at(offset_, "there is a no-break space here; type an ordinary one");
        if (name.empty() || is_digit(name.front()) || !take("=")) {
            return error_at(offset_,
                            "expected NAME=value, where NAME has letters, digits and underscores, and "
                            "no digit first; a value of several lines needs quotes, or a backslash at the "
                            "end of each but the last");
        }
        const size_t start = offset_;
        take_while(is_blank);
        if (peek() == '"' || peek() == '\'') return quoted(name);
        offset_ = start;
        return EnvVariable{std::string{name}, unquoted_value()};
    }

    // A comment needs a blank before it, so that a colour or a URL keeps its "#".
    std::string unquoted_value() {
        std::string value;
        while (peek() != '\n' && (peek() != '#' || !is_blank(text_[offset_ - 1]))) {
            if (take(R"(\\)")) {
                value += R"(\\)";
            } else if (!take_continuation()) {
                value += text_[offset_++];
            }
        }
        return std::string{trim(value)};
    }

    Result<EnvVariable> quoted(std::string_view name) {
        const size_t start = offset_;
        const char quote = text_[offset_++];
        std::string value;
        while (offset_ < text_.size() && peek() != quote) {
            if (quote == '"' && take_continuation()) continue;
            if (take("\r\n")) {
                value += '\n';
            } else {
                value += quote == '"' && take("\\") ? escaped() : text_[offset_++];
            }
        }
        if (offset_ == text_.size()) {
            return error_at(start, fmt::format("the value of {} has no closing {}; add one", name, quote));
        }
        ++offset_;
        if (!skip_blank_line_end()) {
            return error_at(start, fmt::format("text follows the closing {} of {}; put all of the value in "
                                               "one pair of quotes",
                                               quote, name));
        }
        return EnvVariable{std::string{name}, std::move(value)};
    }

    // Reads the character after a backslash. If it is not a known escape, the backslash stands for itself.
    char escaped() {
        constexpr std::string_view escapes = "nrt\"$\\";
        constexpr std::string_view replacements = "\n\r\t\"$\\";
        const size_t index = escapes.find(peek());
        if (index == std::string_view::npos) return '\\';
        ++offset_;
        return replacements[index];
    }

    std::string_view text_;
    std::string_view file_;
    Dialect dialect_;
    size_t offset_ = 0;
};

}  // namespace

Result<std::vector<EnvVariable>> parse_dotenv(std::string_view text, std::string_view file) {
    Result<std::vector<EnvVariable>> variables = DotenvParser{text, file, Dialect::dotenv}.parse();
    if (variables) return variables;
    return DotenvParser{text, file, Dialect::systemd}.parse();
}

}  // namespace supd::process
