#include "supd/config/command.hpp"

#include <algorithm>

#include "shell_lexer.hpp"
#include "supd/base/text.hpp"
#include "supd/base/words.hpp"

namespace supd::config {
namespace {

using Tokens = std::vector<ShellToken>;

// `kill` is listed because small container images have it only as a builtin.
constexpr std::string_view shell_only_words =
    " ! { } [[ case do done elif else esac fi for function if in then until while . : alias bg break cd "
    "chdir command "
    "continue eval exec exit export fg getopts hash jobs kill local read readonly return set shift source "
    "times trap type ulimit umask unalias unset wait ";
constexpr std::string_view builtins_with_programs = " [ echo false printf pwd test true ";
constexpr std::string_view compound_endings = " ) } & done esac fi ";

bool is_builtin(std::string_view word) {
    return is_listed(word, shell_only_words) || is_listed(word, builtins_with_programs);
}

bool is_assignment(const ShellToken& token) {
    const auto end = std::find_if(token.script.begin(), token.script.end(), [](unsigned char letter) {
        return std::isalnum(letter) == 0 && letter != '_';
    });
    return end != token.script.begin() && end != token.script.end() && *end == '=' &&
           std::isdigit(static_cast<unsigned char>(token.script.front())) == 0;
}

bool is_line_end(const ShellToken& token) {
    return token.kind == ShellToken::Kind::separator && (token.script == "\n" || token.script == ";");
}

void trim_line_ends(Tokens& tokens) {
    while (!tokens.empty() && is_line_end(tokens.back())) tokens.pop_back();
    tokens.erase(tokens.begin(), std::find_if_not(tokens.begin(), tokens.end(), is_line_end));
}

// The word that names what to run, if the line is a single command that has one.
ShellToken* program_in(Tokens& tokens) {
    const auto ends_command = [&](const ShellToken& token) {
        return token.kind == ShellToken::Kind::separator ||
               (token.kind == ShellToken::Kind::here_document && &token != &tokens.back());
    };
    if (std::any_of(tokens.begin(), tokens.end(), ends_command)) return nullptr;
    for (size_t at = 0; at < tokens.size(); ++at) {
        if (tokens[at].kind == ShellToken::Kind::redirection) {
            ++at;
        } else if (tokens[at].kind == ShellToken::Kind::word && !is_assignment(tokens[at])) {
            return &tokens[at];
        }
    }
    return nullptr;
}

std::optional<spec::Command> without_shell(const Tokens& tokens) {
    const bool execs = tokens.size() > 1 && tokens[0].script == "exec" && !tokens[1].script.starts_with('-');
    if (!execs && (is_assignment(tokens[0]) || is_listed(tokens[0].literal, shell_only_words))) return {};
    spec::Command command;
    for (size_t at = execs ? 1 : 0; at < tokens.size(); ++at) {
        if (tokens[at].kind != ShellToken::Kind::word || tokens[at].expands) return {};
        command.argv.push_back(tokens[at].literal);
    }
    return command;
}

// Moves the values from the positional parameters to variables, which leaves "$@" to spawn's arguments.
std::string prologue(size_t values, const std::vector<size_t>& numbers) {
    std::string script;
    for (size_t index = 0; index < values; ++index) {
        script += fmt::format("{}=${{{}}}; ", value_variable(index), index + 1);
    }
    if (values > 0) script += fmt::format("shift {}; ", values);
    // Arithmetic would parse anything but a number.
    for (const size_t index : numbers) {
        script += fmt::format(
            "case ${} in ''|*[!0-9]*) echo 'a value inside $((...)) is not a number' >&2; exit 2;; esac; ",
            value_variable(index));
    }
    return script;
}

std::string_view without_prologue(const spec::Command& command) {
    std::string_view script = command.argv.at(2);
    const auto skip_past = [&](std::string_view end) {
        script.remove_prefix(std::min(script.find(end) + end.size(), script.size()));
    };
    if (const size_t values = command.argv.size() - 4) skip_past(fmt::format("shift {}; ", values));
    while (script.starts_with("case $supd_value_")) skip_past("esac; ");
    return script;
}

}  // namespace

Result<spec::Command> parse_command(const Template& line) {
    if (static_cast<size_t>(std::count(line.text.begin(), line.text.end(), Template::value_marker)) !=
        line.values.size()) {
        return failure("a command cannot hold a NUL character; remove it");
    }
    Result<ShellLine> split = split_shell_line(line);
    if (!split) return split.error();
    Tokens& tokens = split->tokens;
    trim_line_ends(tokens);
    if (tokens.empty()) return failure("it is empty; name a program to run");
    if (!is_assignment(tokens[0]) &&
        tokens[0].script.find("\u00A0") < tokens[0].script.find_first_of("'\"\\")) {
        return failure(
            "its first word has a no-break space; type an ordinary one, or put the word in quotes");
    }
    if (std::optional<spec::Command> plain = without_shell(tokens)) {
        if (plain->argv.front().empty()) return failure("the program's name is empty; name a program to run");
        return std::move(*plain);
    }

    ShellToken* program = program_in(tokens);
    if (program && !is_builtin(program->literal)) {
        program->script.insert(0, "exec ");
    }
    std::string script = prologue(line.values.size(), split->numbers);
    for (const ShellToken& token : tokens) script.append(token.space).append(token.script);
    // `supctl spawn` appends "$@" to the script. After these endings that would be a syntax error, so it is
    // made part of a comment.
    const ShellToken& last = tokens.back();
    const bool after_separator =
        tokens.size() > 1 && tokens[tokens.size() - 2].kind != ShellToken::Kind::word;
    if (last.kind == ShellToken::Kind::here_document ||
        (is_listed(last.script, compound_endings) &&
         (last.kind != ShellToken::Kind::word || after_separator))) {
        script += "\n#";
    }
    spec::Command command{{"/bin/sh", "-c", std::move(script), "sh"}, true};
    command.argv.insert(command.argv.end(), line.values.begin(), line.values.end());
    return command;
}

std::string program_of(const spec::Command& command) {
    const std::string& shell = command.argv.front();
    if (!command.through_shell) return shell;
    Result<ShellLine> split = split_shell_line({std::string{without_prologue(command)}});
    if (!split) return shell;
    Tokens& tokens = split->tokens;
    const auto end = std::ranges::find(tokens, ShellToken::Kind::separator, &ShellToken::kind);
    // It defines a function, or may mean to do without the program.
    const auto is_or = [](auto& a, auto& b) { return a.script == "|" && b.script == "|"; };
    if ((end != tokens.end() && end->script == "(") ||
        std::ranges::adjacent_find(tokens, is_or) != tokens.end())
        return shell;
    tokens.erase(end, tokens.end());
    if (std::ranges::any_of(tokens, [](auto& token) { return token.script.starts_with("PATH="); }))
        return shell;
    const ShellToken* program = program_in(tokens);
    if (program && program->script == "exec" && program != &tokens.back()) ++program;
    const bool is_known = program && program->kind == ShellToken::Kind::word && !program->expands &&
                          !program->literal.empty() && !is_builtin(program->literal);
    return is_known ? program->literal : shell;
}

}  // namespace supd::config
