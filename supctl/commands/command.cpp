#include "command.hpp"

#include <algorithm>
#include <thread>

#include "supctl/client/discovery.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

struct CommonOption {
    CommonOptions from;
    Parameter parameter;
};

constexpr CommonOption common_option_table[] = {
    {CommonOptions::change, {"--no-wait", "", "Return once supd has accepted the command"}},
    {CommonOptions::query,
     {"--timeout", "DURATION", "Give up waiting after this long (30s, 2m), and exit 4"}},
    {CommonOptions::query, {"--json", "", "Print the result as JSON"}},
    {CommonOptions::connection,
     {"--socket", "PATH", "The socket of the supd to talk to", Arity::at_most_one, Completion::files}},
    {CommonOptions::connection, {"--host", "USER@HOST", "Run the command on another machine, through ssh"}},
};

}  // namespace

std::vector<CommandGroup> command_groups() {
    return {query_commands(),    lifecycle_commands(),      topology_commands(),
            settings_commands(), daemon_control_commands(), integration_commands()};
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
    for (const CommonOption& option : common_option_table) {
        if (command.common_options >= option.from) parameters.push_back(&option.parameter);
    }
    return parameters;
}

size_t find_command_word(std::span<const std::string> words) {
    size_t index = 0;
    while (index < words.size() && words[index].starts_with('-')) {
        const bool takes_value = std::ranges::any_of(common_option_table, [&](const CommonOption& option) {
            return option.parameter.name == words[index] && !option.parameter.value_name.empty();
        });
        index += takes_value ? 2 : 1;
    }
    return std::min(index, words.size());
}

bool Invocation::has(std::string_view name) const { return !texts(name).empty(); }

std::string Invocation::text(std::string_view name) const {
    const std::vector<std::string> values = texts(name);
    return values.empty() ? "" : values.back();
}

std::vector<std::string> Invocation::texts(std::string_view name) const {
    for (const Argument& argument : arguments) {
        if (argument.parameter->name == name) return argument.values;
    }
    return {};
}

Result<uint32_t> Invocation::number(std::string_view name, uint32_t otherwise) const {
    if (!has(name)) return otherwise;
    if (const auto value = parse_number<uint32_t>(text(name))) return *value;
    return usage_error(R"({} is a whole number from 0 up, not "{}")", name, printable(text(name)));
}

Result<Daemon> Invocation::daemon() const {
    if (has("--socket")) return Daemon{text("--socket"), deadline};
    const auto socket = find_socket();
    if (!socket) return socket.error();
    return Daemon{*socket, deadline};
}

void Invocation::await_daemon() const {
    const auto is_missing = [this] {
        const Result<Daemon> found = daemon();
        const Result<std::string> answer = found ? found->ask({request::Ping{}}) : found.error();
        return !answer && exit_status_of(answer.error()) == ExitStatus::no_daemon;
    };
    for (Duration pause = 1ms; has("--timeout") && from_now(pause) < deadline && is_missing();
         pause = std::min<Duration>(2 * pause, 50ms)) {
        std::this_thread::sleep_for(pause);
    }
}

Result<ResolvedName> Invocation::resolve(std::string_view address) const {
    const auto top = daemon();
    if (!top) return top.error();
    return top->resolve(address);
}

}  // namespace supctl
