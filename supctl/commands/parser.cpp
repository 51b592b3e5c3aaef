#include "parser.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "supd/base/text.hpp"

namespace supctl {
namespace {

CLI::Option* declare(CLI::App& app, const Parameter& parameter) {
    std::string names{parameter.name};
    if (!parameter.short_name.empty()) names.append(",").append(parameter.short_name);
    if (parameter.is_option() && parameter.value_name.empty())
        return app.add_flag(names)->disable_flag_override();
    CLI::Option* option = app.add_option(names)->type_name(std::string{parameter.value_name});
    if (parameter.repeats()) option->take_all();
    if (parameter.repeats() && !parameter.is_option()) option->expected(1, -1)->allow_extra_args();
    return option;
}

// CLI11 takes longer to declare an option than to parse it. Short options can be run together, as in -fn.
bool may_be_given(const Parameter& parameter, const std::vector<std::string>& words) {
    return !parameter.is_option() || !parameter.short_name.empty() ||
           std::ranges::any_of(words,
                               [&](const std::string& word) { return word.starts_with(parameter.name); });
}

Error explain_extra(const Command& command, const std::string& word) {
    if (word.starts_with('-')) {
        std::vector<std::string> options;
        for (const Parameter* parameter : parameters_of(command)) {
            if (parameter->is_option()) options.emplace_back(parameter->name);
        }
        const std::string option = word.substr(0, word.find('='));
        return usage_error("{} has no option {}{}", command.name, printable(option),
                           did_you_mean(option, options));
    }
    const std::string hint =
        command.trailing_name.empty() ? "" : fmt::format(R"(; put "--" before {})", command.trailing_name);
    return usage_error(R"({} does not expect "{}"{})", command.name, printable(word), hint);
}

// A choice is given back in its plain spelling.
Result<> check_value(const Parameter& parameter, std::string& value) {
    if (value.empty()) return usage_error("{} cannot be empty", parameter.name);
    if (parameter.completion != Completion::choices) return {};
    const auto choices = parameter.choices;
    if (std::ranges::find(choices, keyword_form(value)) == choices.end()) {
        return usage_error(R"({} is {}, not "{}")", parameter.name,
                           list_in_words({choices.begin(), choices.end()}, "or"), printable(value));
    }
    value = keyword_form(value);
    return {};
}

}  // namespace

Result<std::vector<Invocation::Argument>> parse_arguments(const Command& command,
                                                          std::vector<std::string> words) {
    const std::vector<const Parameter*> parameters = parameters_of(command);
    CLI::App app;
    app.set_help_flag();
    app.allow_extras();
    std::vector<CLI::Option*> options;
    options.reserve(parameters.size());
    for (const Parameter* parameter : parameters)
        options.push_back(may_be_given(*parameter, words) ? declare(app, *parameter) : nullptr);
    try {
        std::ranges::reverse(words);
        app.parse(std::move(words));
    } catch (const CLI::ParseError& error) {
        return usage_error("{}", printable(error.what()));
    }
    if (app.remaining_size() > 0) return explain_extra(command, app.remaining().front());

    std::vector<Invocation::Argument> arguments;
    for (size_t i = 0; i < parameters.size(); ++i) {
        const Parameter& parameter = *parameters[i];
        std::vector<std::string> values;
        if (options[i] != nullptr) values = options[i]->results();
        if (values.empty() && (parameter.arity == Arity::one || parameter.arity == Arity::at_least_one)) {
            return usage_error("{} needs {}", command.name, parameter.name);
        }
        if (values.size() > 1 && !parameter.repeats() && !parameter.value_name.empty()) {
            return usage_error("{} is given more than once", parameter.name);
        }
        for (std::string& value : values) {
            if (const auto checked = check_value(parameter, value); !checked) return checked.error();
        }
        if (!values.empty()) arguments.push_back({&parameter, std::move(values)});
    }
    return arguments;
}

}  // namespace supctl
