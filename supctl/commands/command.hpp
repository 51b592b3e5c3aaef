#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "supctl/client/daemon.hpp"

// Commands are constant data, from which the parser, the help and the completion are all made.
namespace supctl {

enum class Arity : uint8_t { at_most_one, one, any, at_least_one };

// What the shell's completion offers for a value.
enum class Completion : uint8_t { nothing, choices, children, workers, supervisors, pools, signals, files };

struct Parameter {
    std::string_view name;        // "--force", or "NAME" for a positional
    std::string_view value_name;  // what an option's value is called; a flag has none
    std::string_view help;
    Arity arity = Arity::at_most_one;
    Completion completion = Completion::nothing;
    std::span<const std::string_view> choices;
    std::string_view short_name;  // "-f"

    bool is_option() const { return name.starts_with('-'); }
    bool repeats() const { return arity == Arity::any || arity == Arity::at_least_one; }
};

// Which common options a command accepts. Each level adds to the one before: `connection` has --socket and
// --host, `query` adds --timeout and --json, and `change` adds --no-wait.
enum class CommonOptions : uint8_t { none, connection, query, change };

struct Invocation;

struct Command {
    std::string_view name;
    std::string_view summary;
    Result<ExitStatus> (*run)(const Invocation&);
    CommonOptions common_options;
    std::span<const Parameter> parameters;
    std::string_view details;        // for its help: more about it, and examples
    std::string_view trailing_name;  // what the words after "--" are called, if it takes any
    bool runs_trailing = false;  // they are a command, which gets supctl's stdin and gives its exit status
    bool reads_stdin = false;
    bool may_look_up_names = true;  // of users or hosts; to prepare for that, the C library reads a file
};

struct CommandGroup {
    std::string_view title;
    std::span<const Command> commands;
};

CommandGroup query_commands();
CommandGroup lifecycle_commands();
CommandGroup topology_commands();
CommandGroup settings_commands();
CommandGroup daemon_control_commands();
CommandGroup integration_commands();

std::vector<CommandGroup> command_groups();
const Command* find_command(std::string_view name);

// The command's own parameters, then the common options that it accepts.
std::vector<const Parameter*> parameters_of(const Command& command);

// The index of the word that names the command, or `words.size()` if there is none.
size_t find_command_word(std::span<const std::string> words);

struct Invocation {
    struct Argument {
        const Parameter* parameter;
        std::vector<std::string> values;
    };

    const Command* command = nullptr;
    std::vector<Argument> arguments;  // only those that the user gave
    std::vector<std::string> trailing;
    Time deadline = never;

    bool has(std::string_view name) const;
    std::string text(std::string_view name) const;
    std::vector<std::string> texts(std::string_view name) const;
    Result<uint32_t> number(std::string_view name, uint32_t otherwise = 0) const;

    // For a parameter whose `choices` are the names of `Enum`, so that the parser has refused any other word.
    template <NamedEnum Enum>
    Enum choice(std::string_view name, Enum otherwise) const {
        return parse_enum<Enum>(text(name)).value_or(otherwise);
    }

    Result<Daemon> daemon() const;
    void await_daemon() const;  // until it listens, or --timeout has passed
    Result<ResolvedName> resolve(std::string_view address) const;
};

}  // namespace supctl
