#include "shell_lexer.hpp"

#include <algorithm>
#include <utility>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/base/words.hpp"

namespace supd::config {
namespace {

bool is_among(char character, std::string_view characters) {
    return characters.find(character) != std::string_view::npos;
}

// Finds the ")" that ends a $(...), among those of subshells and of case patterns.
class SubstitutionEnd {
public:
    // `rest` is the text after the token.
    bool is_at(const ShellToken& token, std::string_view rest) {
        const std::string& text = token.script;
        const bool in_case = !open_.empty() && open_.back() == 'c';
        if (text == ")" && open_.empty()) return true;
        if (text == "(") open_ += '(';
        if (text == ")" && !in_case) open_.pop_back();
        const bool is_pattern = trim(rest).starts_with(')') || trim(rest).starts_with('|');
        if (text == "case" && at_command_ && !is_pattern) {
            open_ += 'c';
            words_of_case_ = 0;
        }
        if (text == "esac" && at_command_ && in_case && last_ != "|") open_.pop_back();
        const bool begins_patterns = ++words_of_case_ == 3 && in_case;  // case WORD in
        at_command_ =
            token.kind == ShellToken::Kind::separator || token.kind == ShellToken::Kind::here_document ||
            begins_patterns ||
            (at_command_ && is_listed(text, " ! { } do done elif else esac fi if then until while "));
        last_ = text;
        return false;
    }

private:
    std::string open_;  // '(' for each parenthesis, and 'c' for each case
    std::string last_;
    size_t words_of_case_ = 0;
    bool at_command_ = true;
};

class ShellLexer {
public:
    explicit ShellLexer(const Template& line) : rest_(line.text), values_(line.values) {}

    Result<ShellLine> split() {
        while (!problem_ && start_token()) {
            read_token();
            line_.tokens.push_back(std::move(token_));
        }
        if (problem_) return *problem_;
        return std::move(line_);
    }

private:
    enum class Quoting : uint8_t { none, single_quotes, double_quotes, arithmetic };

    struct HereDocument {
        std::string delimiter;
        bool is_quoted = false;
        bool strips_tabs = false;
    };

    bool start_token() {
        token_ = {};
        while (rest_.starts_with("\\\n") || (!rest_.empty() && is_among(rest_.front(), " \t"))) {
            if (rest_.front() != '\\') token_.space += rest_.front();
            rest_.remove_prefix(rest_.front() == '\\' ? 2 : 1);
        }
        skip_comment();
        return !rest_.empty();
    }

    void skip_comment() {
        if (!rest_.starts_with('#')) return;
        const std::string_view comment = rest_.substr(0, rest_.find('\n'));
        next_value_ +=
            static_cast<size_t>(std::count(comment.begin(), comment.end(), Template::value_marker));
        rest_.remove_prefix(comment.size());
    }

    void read_token() {
        const size_t digits = rest_.find_first_not_of("0123456789");
        if (digits != std::string_view::npos && is_among(rest_[digits], "<>"))
            return read_redirection(digits);
        if (is_among(rest_.front(), ";&|()\n")) {
            token_.kind = ShellToken::Kind::separator;
            if (copy() == '\n' && !pending_.empty()) read_here_documents();
            return;
        }
        token_.expands = rest_.front() == '~';
        while (!problem_ && !rest_.empty() && !is_among(rest_.front(), " \t\n;&|()<>"))
            read_part(Quoting::none);
        if (!line_.tokens.empty() && line_.tokens.back().kind == ShellToken::Kind::redirection) {
            const std::string& before = line_.tokens.back().script;
            if (before.ends_with("<<") || before.ends_with("<<-")) {
                pending_.push_back({token_.literal, token_.literal != token_.script, before.ends_with('-')});
            }
        }
    }

    void read_redirection(size_t digits) {
        token_.kind = ShellToken::Kind::redirection;
        copy(digits);
        for (const std::string_view symbol : {"<<-", "<<", ">>", "<&", ">&", "<>", ">|", "<", ">"}) {
            if (!rest_.starts_with(symbol)) continue;
            copy(symbol.size());
            return;
        }
    }

    void read_here_documents() {
        token_.kind = ShellToken::Kind::here_document;
        for (const HereDocument& document : std::exchange(pending_, {})) {
            for (bool ended = false; !ended && !problem_ && !rest_.empty();) {
                std::string_view line = rest_.substr(0, rest_.find('\n'));
                if (document.is_quoted && is_among(Template::value_marker, line)) {
                    problem_ = failure("a quoted here-document takes no values; write <<{} without quotes",
                                       printable(document.delimiter));
                }
                const size_t length = line.size();
                while (document.strips_tabs && line.starts_with('\t')) line.remove_prefix(1);
                ended = line == document.delimiter;
                if (ended || document.is_quoted) copy(length);
                while (!problem_ && !rest_.empty() && rest_.front() != '\n')
                    read_part(Quoting::double_quotes);
                copy();
            }
        }
    }

    // Reads one character, or the whole quotation or expansion that it opens.
    void read_part(Quoting quoting) {
        const char character = rest_.front();
        if (character == Template::value_marker) return read_value(quoting);
        if (quoting != Quoting::single_quotes) {
            if (character == '\\') return read_escape(quoting);
            if (character == '$') return read_expansion(quoting);
            if (character == '`') return read_backquoted();
        }
        if (quoting == Quoting::none) {
            if (character == '\'') return read_enclosed("'", '\'', Quoting::single_quotes);
            if (character == '"') return read_enclosed("\"", '"', Quoting::double_quotes);
            if (is_among(character, "*?[")) token_.expands = true;
        }
        token_.literal += copy();
    }

    void read_escape(Quoting quoting) {
        const char next = rest_.size() > 1 ? rest_[1] : Template::value_marker;
        if (next == Template::value_marker) {
            // A value is literal already, and the backslash must not act on the variable that stands for it.
            rest_.remove_prefix(1);
            if (quoting == Quoting::none && !rest_.empty()) return;
            token_.script += "\\\\";
            token_.literal += '\\';
        } else if (next == '\n') {
            rest_.remove_prefix(2);
        } else {
            copy(2);
            if (quoting != Quoting::none && !is_among(next, "$`\"\\")) token_.literal += '\\';
            token_.literal += next;
        }
    }

    void read_expansion(Quoting quoting) {
        const char next = rest_.size() > 1 ? rest_[1] : ' ';
        if (next == Template::value_marker) token_.script += '\\';
        if (next == Template::value_marker || is_among(next, " \t\n/") ||
            (next == '"' && quoting != Quoting::none)) {
            token_.literal += copy();
            return;
        }
        token_.expands = true;
        if (rest_.starts_with("$((")) {
            copy();
            return read_enclosed("(", ')', Quoting::arithmetic);
        }
        if (next == '(') return read_substitution();
        if (next == '{') return read_enclosed("${", '}', quoting);
        copy(next == '$' ? 2 : 1);
    }

    void open(std::string_view opening) {
        if (++depth_ > bounds::nesting) {
            problem_ = failure("quotes and brackets nest more than {} deep; use a script", bounds::nesting);
        }
        copy(opening.size());
    }

    // sh ends it at the next backquote, whatever quotes are open. They matter only for a value.
    void read_backquoted() {
        token_.expands = true;
        size_t end = 1;
        while (end < rest_.size() && rest_[end] != '`') end += rest_[end] == '\\' ? 2 : 1;
        if (end >= rest_.size() || is_among(Template::value_marker, rest_.substr(0, end)))
            return read_enclosed("`", '`', Quoting::none);
        copy(end + 1);
    }

    // A $(...) holds tokens of its own, which all become part of the current word.
    void read_substitution() {
        open("$(");
        ShellToken word = std::move(token_);
        std::vector<ShellToken> outer_tokens = std::exchange(line_.tokens, {});
        std::vector<HereDocument> outer_documents = std::exchange(pending_, {});
        SubstitutionEnd end;
        bool is_closed = false;
        while (!is_closed && !problem_ && start_token()) {
            read_token();
            word.script.append(token_.space).append(token_.script);
            is_closed = end.is_at(token_, rest_);
            line_.tokens = {std::move(token_)};
        }
        if (!is_closed && !problem_) problem_ = failure("a $( is never closed; add the closing )");
        token_ = std::move(word);
        line_.tokens = std::move(outer_tokens);
        pending_ = std::move(outer_documents);
        --depth_;
    }

    void read_enclosed(std::string_view opening, char closing, Quoting quoting) {
        open(opening);
        const size_t name_end = opening == "${" ? rest_.find_first_of("#%:-=?+}", 1) : std::string_view::npos;
        const bool has_pattern = name_end != std::string_view::npos && is_among(rest_[name_end], "#%");
        while (!problem_ && !rest_.empty() && rest_.front() != closing) {
            if (closing == ')' && rest_.front() == '(') {
                read_enclosed("(", ')', quoting);
            } else if (opening == "${" && (rest_.front() == '"' || (rest_.front() == '\'' && has_pattern))) {
                read_part(Quoting::none);  // these quote even inside double quotes
            } else {
                read_part(quoting);
            }
        }
        if (!problem_ && rest_.empty()) {
            problem_ = failure("a {} is never closed; add the closing {}", opening, closing);
        }
        copy();
        --depth_;
    }

    void read_value(Quoting quoting) {
        rest_.remove_prefix(1);
        const std::string variable = "${" + value_variable(next_value_) + "}";
        if (quoting == Quoting::arithmetic) line_.numbers.push_back(next_value_);
        if (quoting == Quoting::none) {
            token_.script += '"' + variable + '"';
        } else {
            token_.script += quoting == Quoting::single_quotes ? "'\"" + variable + "\"'" : variable;
        }
        token_.literal += values_.at(next_value_++);
    }

    // Moves text to the script, and returns its first letter.
    char copy(size_t count = 1) {
        const std::string_view taken = rest_.substr(0, count);
        token_.script += taken;
        rest_.remove_prefix(taken.size());
        return taken.empty() ? ' ' : taken.front();
    }

    std::string_view rest_;
    const std::vector<std::string>& values_;
    size_t next_value_ = 0;
    size_t depth_ = 0;
    ShellToken token_;
    ShellLine line_;
    std::vector<HereDocument> pending_;
    std::optional<Error> problem_;
};

}  // namespace

std::string value_variable(size_t index) { return fmt::format("supd_value_{}", index + 1); }

Result<ShellLine> split_shell_line(const Template& line) { return ShellLexer{line}.split(); }

}  // namespace supd::config
