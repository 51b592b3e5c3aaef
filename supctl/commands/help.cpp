#include "help.hpp"

#include <algorithm>

#include "supd/base/text.hpp"

namespace supctl {
namespace {

constexpr std::string_view introduction = R"(supctl inspects and controls a running supd.

Usage: supctl [--socket PATH] [--host USER@HOST] COMMAND [ARGUMENTS]
)";

constexpr std::string_view closing = R"(
Examples:
  supctl status                 the tree, in start order
  supctl restart web            returns when web is ready again
  supctl why web                what happened to it, from the root cause on
  supctl logs web -f            its output, as it comes
  supctl stop --help            more about one command

A command returns when its effect is complete, unless --no-wait or --timeout DURATION says
otherwise. --json prints its result for a program. A child of a supervisor process is
SUPERVISOR/NAME.

Without --socket or SUPD_SOCKET, supctl talks to the supd of the nearest supd.toml or Procfile,
in this directory or above it. If there is no such file, it talks to the only supd that is running.

Exit status: 0 done, 1 failed or no such name, 2 usage error, 3 no supd there, 4 timed out.
)";

std::string spelling_of(const Parameter& parameter) {
    std::string text = parameter.short_name.empty() ? "" : fmt::format("{}, ", parameter.short_name);
    text += parameter.name;
    if (!parameter.value_name.empty()) text += fmt::format(" {}", parameter.value_name);
    return text;
}

}  // namespace

std::string general_help() {
    std::string help{introduction};
    for (const CommandGroup& group : command_groups()) {
        help += fmt::format("\n{}:\n", group.title);
        for (const Command& command : group.commands) {
            help += fmt::format("  {:<12}{}\n", command.name, command.summary);
        }
    }
    return help.append(closing);
}

std::string usage_of(const Command& command) {
    std::string usage = fmt::format("supctl {}", command.name);
    for (const Parameter& parameter : command.parameters) {
        if (parameter.is_option()) continue;
        const std::string word = fmt::format("{}{}", parameter.name, parameter.repeats() ? "..." : "");
        const bool is_required = parameter.arity == Arity::one || parameter.arity == Arity::at_least_one;
        usage += is_required ? " " + word : fmt::format(" [{}]", word);
    }
    if (std::ranges::any_of(parameters_of(command), &Parameter::is_option)) usage += " [OPTIONS]";
    if (!command.trailing_name.empty()) usage += fmt::format(" -- {}", command.trailing_name);
    return usage;
}

std::string help_of(const Command& command) {
    const std::vector<const Parameter*> parameters = parameters_of(command);
    size_t width = 0;
    for (const Parameter* parameter : parameters) width = std::max(width, spelling_of(*parameter).size());

    std::string help = fmt::format("{}.\n\nUsage: {}\n\n", command.summary, usage_of(command));
    for (const Parameter* parameter : parameters) {
        help += fmt::format("  {:<{}}  {}", spelling_of(*parameter), width, parameter->help);
        const auto choices = parameter->choices;
        if (!choices.empty()) help += ": " + list_in_words({choices.begin(), choices.end()}, "or");
        help += '\n';
    }
    return fmt::format("{}\n{}\n", help, command.details);
}

}  // namespace supctl
