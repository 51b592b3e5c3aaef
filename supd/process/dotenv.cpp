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

class DotenvParser {
public:
    DotenvParser(std::string_view text, std::string_view file) : text_(text), file_(file) {}

    Result<std::vector<Variable>> parse() {
        if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
            return error_at(0, "the file is in UTF-16; save it as UTF-8");
        }
        if (const size_t nul = text_.find('\0'); nul != std::string_view::npos) {
            return error_at(nul, "a NUL byte cannot be in the environment; save the file as UTF-8 text");
        }
        if (const size_t bare = bare_return(); bare != std::string_view::npos) {
            return error_at(bare, "a line ends with CR alone; save the file with LF or CRLF line endings");
        }
        take("\xEF\xBB\xBF");
        std::vector<Variable> variables;
        while (at_ < text_.size()) {
            if (skip_empty_rest()) continue;
            Result<Variable> variable = assignment();
            if (!variable) return variable.error();
            variables.push_back(std::move(*variable));
        }
        return variables;
    }

private:
    Error error_at(size_t place, std::string_view problem) const {
        const auto line = 1 + std::count(text_.begin(), text_.begin() + place, '\n');
        return failure("{}:{}: {}", printable(file_), line, problem);
    }

    size_t bare_return() const {
        for (size_t at = 0; at + 1 < text_.size(); ++at) {
            if (text_[at] == '\r' && text_[at + 1] != '\n' && text_[at + 1] != '\r') return at;
        }
        return std::string_view::npos;
    }

    char peek() const { return at_ < text_.size() ? text_[at_] : '\n'; }

    bool take(std::string_view expected) {
        if (!text_.substr(at_).starts_with(expected)) return false;
        at_ += expected.size();
        return true;
    }

    template <typename Test>
    std::string_view take_while(Test test) {
        const size_t start = at_;
        while (peek() != '\n' && test(peek())) ++at_;
        return text_.substr(start, at_ - start);
    }

    // Passes the end of the line, if only blanks and a comment come before it.
    bool skip_empty_rest() {
        take_while(is_blank);
        if (peek() == '#') take_while([](char) { return true; });
        return at_ == text_.size() || take("\n");
    }

    Result<Variable> assignment() {
        std::string_view name = take_while(is_name_character);
        take_while(is_blank);
        if (name == "export" && peek() != '=') {
            name = take_while(is_name_character);
            take_while(is_blank);
        }
        if (take("\u00A0")) return error_at(at_, "there is a no-break space here; type an ordinary one");
        if (name.empty() || is_digit(name.front()) || !take("=")) {
            return error_at(at_,
                            "expected NAME=value, where NAME has letters, digits and underscores, and "
                            "no digit first; a value of several lines needs quotes");
        }
        const size_t start = at_;
        take_while(is_blank);
        if (peek() == '"' || peek() == '\'') return quoted(name);
        at_ = start;
        return Variable{std::string{name}, bare_value()};
    }

    // A comment needs a blank before it, so that a colour or a URL keeps its "#".
    std::string bare_value() {
        const size_t start = at_;
        take_while([this](char c) { return c != '#' || !is_blank(text_[at_ - 1]); });
        return std::string{trim(text_.substr(start, at_ - start))};
    }

    Result<Variable> quoted(std::string_view name) {
        const size_t start = at_;
        const char quote = text_[at_++];
        std::string value;
        while (at_ < text_.size() && peek() != quote) {
            if (take("\r\n")) {
                value += '\n';
            } else {
                value += quote == '"' && take("\\") ? escaped() : text_[at_++];
            }
        }
        if (at_ == text_.size()) {
            return error_at(start, fmt::format("the value of {} has no closing {}; add one", name, quote));
        }
        ++at_;
        if (!skip_empty_rest()) {
            return error_at(start, fmt::format("text follows the closing {} of {}; put all of the value in "
                                               "one pair of quotes",
                                               quote, name));
        }
        return Variable{std::string{name}, std::move(value)};
    }

    // Any other backslash stands for itself.
    char escaped() {
        constexpr std::string_view written = "nrt\"$\\";
        constexpr std::string_view meant = "\n\r\t\"$\\";
        const size_t index = written.find(peek());
        if (index == std::string_view::npos) return '\\';
        ++at_;
        return meant[index];
    }

    std::string_view text_;
    std::string_view file_;
    size_t at_ = 0;
};

}  // namespace

Result<std::vector<Variable>> parse_dotenv(std::string_view text, std::string_view file) {
    return DotenvParser{text, file}.parse();
}

}  // namespace supd::process
