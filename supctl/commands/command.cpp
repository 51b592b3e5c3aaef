#include "command.hpp"

#include <algorithm>

#include "supctl/client/discovery.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

struct CommonOption {
    Reach from;
    Parameter parameter;
};

constexpr CommonOption common_options[] = {
    {Reach::changes, {"--no-wait", "", "Return once supd has accepted the command"}},
    {Reach::reads, {"--timeout", "DURATION", "Give up waiting after this long (30s, 2m), and exit 4"}},
    {Reach::reads, {"--json", "", "Print the result as JSON"}},
    {Reach::screen,
     {"--socket", "PATH", "The socket of the supd to talk to", Count::at_most_one, Offer::files}},
    {Reach::screen, {"--host", "USER@HOST", "Run the command on another machine, through ssh"}},
};

}  // namespace

std::vector<CommandGroup> command_groups() {
    return {looking_commands(), steering_commands(), shaping_commands(), daemon_commands(), tool_commands()};
}

const Command* find_command(std::string_view name) {
    for (const CommandGroup& group : command_groups()) {
        const auto command = std::ranges::find(group.commands, name, &Command::name);
        if (command != group.commands.end()) return &*command;
    }
    return nullptr;
}

std::vector<const Parameter*> parameters_of(const Command& command) {
    std::vector<const Parameter*> parameters;
    for (const Parameter& parameter : command.parameters) parameters.push_back(&parameter);
    for (const CommonOption& option : common_options) {
        if (command.reach >= option.from) parameters.push_back(&option.parameter);
    }
    return parameters;
}

size_t find_command_word(std::span<const std::string> words) {
    size_t index = 0;
    while (index < words.size() && words[index].starts_with('-')) {
        const bool takes_value = std::ranges::any_of(common_options, [&](const CommonOption& option) {
            return option.parameter.name == words[index] && !option.parameter.value.empty();
        });
        index += takes_value ? 2 : 1;
    }
    return std::min(index, words.size());
}

bool Call::has(std::string_view name) const { return !texts(name).empty(); }

std::string Call::text(std::string_view name) const {
    const std::vector<std::string> values = texts(name);
    return values.empty() ? "" : values.back();
}

std::vector<std::string> Call::texts(std::string_view name) const {
    for (const Argument& argument : arguments) {
        if (argument.parameter->name == name) return argument.values;
    }
    return {};
}

Result<uint32_t> Call::number(std::string_view name, uint32_t otherwise) const {
    if (!has(name)) return otherwise;
    if (const auto value = parse_number<uint32_t>(text(name))) return *value;
    return bad_call(R"({} is a whole number from 0 up, not "{}")", name, printable(text(name)));
}

Result<Daemon> Call::daemon() const {
    if (has("--socket")) return Daemon{text("--socket"), deadline};
    const auto socket = find_socket();
    if (!socket) return socket.error();
    return Daemon{*socket, deadline};
}

Result<Addressed> Call::resolve(std::string_view address) const {
    const auto top = daemon();
    if (!top) return top.error();
    return top->resolve(address);
}

}  // namespace supctl
