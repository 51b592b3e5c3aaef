#include "supctl/commands/command_line.hpp"

#include <algorithm>

#include "help.hpp"
#include "output.hpp"
#include "parser.hpp"
#include "ssh.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/name_lookup.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

// What other supervisors call the same thing.
constexpr std::pair<std::string_view, std::string_view> synonyms[] = {
    {"ls", "status"},     {"list", "status"},   {"ps", "status"},    {"tree", "status"}, {"up", "start"},
    {"down", "stop"},     {"kill", "signal"},   {"tail", "logs"},    {"rm", "remove"},   {"delete", "remove"},
    {"update", "reload"}, {"reread", "reload"}, {"quit", "shutdown"}};

Error unknown_command(const std::string& word) {
    std::vector<std::string> names;
    for (const CommandGroup& group : command_groups()) {
        for (const Command& command : group.commands) names.emplace_back(command.name);
    }
    std::string_view meant = word;
    for (const auto& [synonym, command_name] : synonyms) {
        if (synonym == word) meant = command_name;
    }
    const std::string suggestion = did_you_mean(meant, names);
    return usage_error(R"(there is no command "{}"{})", printable(word),
                       suggestion.empty() ? "; supctl --help lists them" : suggestion);
}

Result<Invocation> parse_invocation(const Command& command, std::vector<std::string> words,
                                    std::vector<std::string> trailing) {
    if (command.trailing_name.empty()) words.insert(words.end(), trailing.begin(), trailing.end());
    auto arguments = parse_arguments(command, std::move(words));
    if (!arguments) return usage_error("{}\nUsage: {}", arguments.error().message, usage_of(command));
    Invocation invocation{&command, std::move(*arguments)};
    if (!command.trailing_name.empty()) invocation.trailing = std::move(trailing);
    if (const auto word = std::ranges::find_if_not(invocation.trailing, is_utf8);
        word != invocation.trailing.end() && !command.runs_trailing) {
        return usage_error("the argument {} is not UTF-8, so it cannot be sent to supd",
                           printable(JsonWriter{}.value(*word).text()));
    }
    if (invocation.has("--timeout")) {
        const auto timeout = parse_duration(invocation.text("--timeout"));
        if (!timeout) return usage_error("--timeout: {}", timeout.error().message);
        invocation.deadline = from_now(*timeout);
    }
    return invocation;
}

Result<ExitStatus> dispatch(const std::vector<std::string>& all_words, std::string_view release) {
    const auto dashes = std::ranges::find(all_words, "--");
    std::vector<std::string> words{all_words.begin(), dashes};
    std::vector<std::string> trailing{dashes == all_words.end() ? dashes : dashes + 1, all_words.end()};
    if (!words.empty() && words.front() == "help") words.front() = "--help";
    const auto has = [&](std::string_view word) { return std::ranges::find(words, word) != words.end(); };
    if (has("--version")) return print(fmt::format("supctl {}\n", release));
    const bool wants_help = has("--help") || has("-h");

    const size_t position = find_command_word(words);
    if (position == words.size()) {
        if (wants_help) return print(general_help());
        return usage_error("give a command, such as status; supctl --help lists them");
    }
    const Command* command = find_command(words[position]);
    if (command == nullptr) return unknown_command(words[position]);
    if (wants_help) return print(help_of(*command));

    words.erase(words.begin() + static_cast<ptrdiff_t>(position));
    const auto invocation = parse_invocation(*command, std::move(words), std::move(trailing));
    if (!invocation) return invocation.error();
    if (command->may_look_up_names) configure_name_lookup();
    return invocation->has("--host") ? run_on_host(*invocation) : command->run(*invocation);
}

}  // namespace

int run_command_line(const std::vector<std::string>& words, std::string_view release) {
    const Result<ExitStatus> outcome = dispatch(words, release);
    if (!outcome) print_diagnostic(outcome.error().message);
    return static_cast<int>(outcome ? *outcome : exit_status_of(outcome.error()));
}

}  // namespace supctl
