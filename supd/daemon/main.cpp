#include <unistd.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "command_line.hpp"
#include "print_error.hpp"
#include "supd/base/files.hpp"
#include "supd/config/config.hpp"
#include "supd/supervisord/supervisord.hpp"

namespace supd::daemon {
namespace {

int print_answer(std::string_view text) {
    const Result<> written = write_all(STDOUT_FILENO, text);
    return written ? 0 : print_error(written.error());
}

// Gives an exit status, unless supd is to run.
std::optional<int> answer(const CommandLine& line) try {
    if (line.help) return print_answer(usage_text());
    if (line.version) return print_answer("supd " SUPD_VERSION "\n");
    if (line.check) return check(line.invocation, line.strict);
    if (line.clean_up) return clean_up(line.invocation);
    if (line.snapshot_to_check) return check_snapshot(*line.snapshot_to_check);
    if (line.schema) return print_answer(config::json_schema());
    return std::nullopt;
} catch (const std::exception& error) {
    return print_error(Error{error.what()});
}

int follow_command_line(std::span<char*> arguments) {
    const auto dashes = std::ranges::find(arguments, std::string_view{"--"});
    if (dashes != arguments.end() && dashes + 1 == arguments.end())
        return print_error(failure("there is no command after `--`; see supd --help"), exit_usage);
    Result<CommandLine> line = read_options({arguments.begin(), dashes});
    if (!line) {
        return print_error(failure("{}\nA command goes after `--`; see supd --help.", line.error().message),
                           exit_usage);
    }
    Invocation& invocation = line->invocation;
    invocation.argv = arguments.data();
    if (dashes != arguments.end()) invocation.command.assign(dashes + 1, arguments.end());
    const std::optional<int> status = answer(*line);
    return status ? *status : run(invocation);
}

}  // namespace
}  // namespace supd::daemon

// It catches nothing. Unwinding would close the descriptors that the next daemon needs.
int main(int argc, char** argv) {
    const std::span arguments{argv, static_cast<size_t>(argc)};
    if (supd::supervisord::is_called(arguments)) return supd::supervisord::run(arguments);
    return supd::daemon::follow_command_line(arguments);
}
