#include "completion.hpp"

#include <algorithm>

#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

constexpr Duration patience_at_tab = 2s;

using Candidates = std::vector<std::pair<std::string, std::string>>;  // words and their descriptions

bool suits(const Node& node, Offer offer) {
    if (offer == Offer::workers) return !node.is_supervisor;
    if (offer == Offer::supervisors) return node.is_supervisor;
    return offer != Offer::pools || node.strategy == "simple_one_for_one";
}

Candidates live_names(const Call& call, Offer offer) {
    Candidates names;
    if (call.has("--host")) return names;  // a Tab should not ask for a password
    const auto daemon = call.daemon();
    const auto tree = daemon ? daemon->tree() : daemon.error();
    if (!tree) return names;
    for (const Node& node : *tree) {
        if (suits(node, offer)) names.emplace_back(node.name, node.state);
    }
    return names;
}

Candidates values_for(const Call& call, const Parameter& parameter) {
    Candidates values;
    switch (parameter.offer) {
    case Offer::nothing:
    case Offer::files: break;
    case Offer::choices:
        for (const std::string_view choice : parameter.choices) values.emplace_back(choice, "");
        break;
    case Offer::signals:
        for (const std::string& signal : signal_names()) values.emplace_back(signal, "");
        break;
    case Offer::children:
    case Offer::workers:
    case Offer::supervisors:
    case Offer::pools: return live_names(call, parameter.offer);
    }
    return values;
}

// Reads an unfinished line into `call`, and gives the parameter that the next word is a value of, if any.
const Parameter* read_so_far(Call& call, const std::vector<const Parameter*>& parameters,
                             const std::vector<std::string>& words) {
    const auto is_positional = [](const Parameter* parameter) { return !parameter->is_option(); };
    auto positional = std::ranges::find_if(parameters, is_positional);
    const Parameter* open_option = nullptr;
    for (const std::string& word : words) {
        const size_t equals = word.find('=');
        const auto option = std::ranges::find_if(parameters, [&](const Parameter* parameter) {
            const bool is_named = parameter->name == word.substr(0, equals) || parameter->letter == word;
            return is_named && !parameter->value.empty();
        });
        if (open_option != nullptr) {
            call.arguments.push_back({std::exchange(open_option, nullptr), {word}});
        } else if (option != parameters.end() && equals != std::string::npos) {
            call.arguments.push_back({*option, {word.substr(equals + 1)}});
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
    const std::string begun = std::move(words.back());
    words.pop_back();
    if (std::ranges::find(words, "--") != words.end()) return any_file;

    static constexpr Command none_yet{.reach = Reach::screen};
    const size_t position = find_command_word(words);
    const Command* command = position == words.size() ? &none_yet : find_command(words[position]);
    if (command == nullptr) return "";
    if (command != &none_yet) words.erase(words.begin() + static_cast<ptrdiff_t>(position));

    Call call{.command = command, .deadline = from_now(patience_at_tab)};
    const std::vector<const Parameter*> parameters = parameters_of(*command);
    const Parameter* next = read_so_far(call, parameters, words);
    Candidates candidates;
    if (begun.starts_with('-')) {
        for (const Parameter* option : parameters) candidates.emplace_back(option->name, option->help);
        candidates.emplace_back("--help", "Tell how it is used");
    } else if (next != nullptr) {
        if (next->offer == Offer::files) return any_file;
        candidates = values_for(call, *next);
    } else if (command == &none_yet) {
        for (const CommandGroup& group : command_groups()) {
            for (const Command& each : group.commands) candidates.emplace_back(each.name, each.summary);
        }
    }

    std::string lines;
    for (const auto& [word, description] : candidates) {
        if (word.starts_with(begun))
            lines += fmt::format("{}\t{}\n", printable(word), printable(description));
    }
    return lines;
}

}  // namespace supctl
