#include "completion.hpp"

#include <algorithm>

#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

constexpr Duration completion_timeout = 2s;

using Candidates = std::vector<std::pair<std::string, std::string>>;  // words and their descriptions

bool matches(const Node& node, Completion completion) {
    if (completion == Completion::workers) return !node.is_supervisor;
    if (completion == Completion::supervisors) return node.is_supervisor;
    return completion != Completion::pools || node.strategy == "simple_one_for_one";
}

Candidates live_names(const Invocation& invocation, Completion completion) {
    Candidates names;
    if (invocation.has("--host")) return names;  // a Tab should not ask for a password
    const auto daemon = invocation.daemon();
    const auto tree = daemon ? daemon->tree() : daemon.error();
    if (!tree) return names;
    for (const Node& node : *tree) {
        if (matches(node, completion)) names.emplace_back(node.name, node.state);
    }
    return names;
}

Candidates values_for(const Invocation& invocation, const Parameter& parameter) {
    Candidates values;
    switch (parameter.completion) {
    case Completion::nothing:
    case Completion::files: break;
    case Completion::choices:
        for (const std::string_view choice : parameter.choices) values.emplace_back(choice, "");
        break;
    case Completion::signals:
        for (const std::string& signal : signal_names()) values.emplace_back(signal, "");
        break;
    case Completion::children:
    case Completion::workers:
    case Completion::supervisors:
    case Completion::pools: return live_names(invocation, parameter.completion);
    }
    return values;
}

// Reads an unfinished command line into `invocation`. Returns the parameter that the next word belongs to, if
// any.
const Parameter* parse_partial_line(Invocation& invocation, const std::vector<const Parameter*>& parameters,
                                    const std::vector<std::string>& words) {
    const auto is_positional = [](const Parameter* parameter) { return !parameter->is_option(); };
    auto positional = std::ranges::find_if(parameters, is_positional);
    const Parameter* open_option = nullptr;
    for (const std::string& word : words) {
        const size_t equals = word.find('=');
        const auto option = std::ranges::find_if(parameters, [&](const Parameter* parameter) {
            const bool is_named = parameter->name == word.substr(0, equals) || parameter->short_name == word;
            return is_named && !parameter->value_name.empty();
        });
        if (open_option != nullptr) {
            invocation.arguments.push_back({std::exchange(open_option, nullptr), {word}});
        } else if (option != parameters.end() && equals != std::string::npos) {
            invocation.arguments.push_back({*option, {word.substr(equals + 1)}});
        } else if (option != parameters.end()) {
            open_option = *option;
        } else if (!word.starts_with('-') && positional != parameters.end() && !(*positional)->repeats()) {
            positional = std::find_if(positional + 1, parameters.end(), is_positional);
        }
    }
    if (open_option != nullptr) return open_option;
    return positional == parameters.end() ? nullptr : *positional;
}

}  // namespace

std::string complete(std::vector<std::string> words) {
    constexpr const char* any_file = ":files\n";
    if (words.empty()) words.emplace_back();
    const std::string partial_word = std::move(words.back());
    words.pop_back();
    if (std::ranges::find(words, "--") != words.end()) return any_file;

    static constexpr Command no_command{.common_options = CommonOptions::connection};
    const size_t position = find_command_word(words);
    const Command* command = position == words.size() ? &no_command : find_command(words[position]);
    if (command == nullptr) return "";
    if (command != &no_command) words.erase(words.begin() + static_cast<ptrdiff_t>(position));

    Invocation invocation{.command = command, .deadline = from_now(completion_timeout)};
    const std::vector<const Parameter*> parameters = parameters_of(*command);
    const Parameter* next = parse_partial_line(invocation, parameters, words);
    Candidates candidates;
    if (partial_word.starts_with('-')) {
        for (const Parameter* option : parameters) candidates.emplace_back(option->name, option->help);
        candidates.emplace_back("--help", "Tell how it is used");
    } else if (next != nullptr) {
        if (next->completion == Completion::files) return any_file;
        candidates = values_for(invocation, *next);
    } else if (command == &no_command) {
        for (const CommandGroup& group : command_groups()) {
            for (const Command& each : group.commands) candidates.emplace_back(each.name, each.summary);
        }
    }

    std::string lines;
    for (const auto& [word, description] : candidates) {
        if (word.starts_with(partial_word))
            lines += fmt::format("{}\t{}\n", printable(word), printable(description));
    }
    return lines;
}

}  // namespace supctl
