#include "output.hpp"

#include <sys/ioctl.h>

#include "supctl/views/style.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

void write_to_stderr(std::string_view text) { static_cast<void>(write_all(STDERR_FILENO, text)); }

// Each message overwrites the previous one, so it must fit on one line.
void show_progress(std::string_view message) {
    winsize size{};
    ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    const size_t room = size.ws_col > 0 ? size.ws_col - 1U : 79;
    write_to_stderr(fmt::format("\r{}\033[K", cut_to(printable(message), room)));
}

}  // namespace

Result<ExitStatus> print(std::string_view text) {
    const auto written = write_all(STDOUT_FILENO, text);
    if (!written) return failure("cannot write the output: {}", std::strerror(written.error().code));
    return ExitStatus::done;
}

void print_diagnostic(std::string_view message) {
    write_to_stderr(fmt::format("supctl: {}\n", printable_lines(message)));
}

void print_notices(const Daemon& daemon, const Json& result) {
    const std::string place = daemon.prefix.empty() ? "" : fmt::format("in {}: ", daemon.process_name());
    for (const Json& notice : result["notices"].items()) print_diagnostic(place + notice.text());
}

std::string result_text(const Json& result) {
    std::string text;
    for (const Json& line : result["text"].items()) text += printable(line.text()) + "\n";
    return text;
}

Error timeout_error(const Invocation& invocation, std::string_view waiting_for) {
    return with_exit_status(
        ExitStatus::timed_out,
        failure("timed out after {}{}{}{}", invocation.text("--timeout"), waiting_for.empty() ? "" : ", ",
                waiting_for,
                invocation.command->common_options == CommonOptions::change ? "; the work carries on" : ""));
}

Result<std::string> send_request(const Invocation& invocation, const Daemon& daemon, request::Any body) {
    const bool is_terminal = ::isatty(STDERR_FILENO) == 1;
    std::string waiting_for;
    StreamHandlers handlers;
    if (is_terminal || invocation.deadline != never) {
        handlers.progress = [&](const std::string& message) {
            waiting_for = message;
            if (is_terminal) show_progress(message);
        };
    }
    auto result = daemon.ask({.body = std::move(body), .wait = !invocation.has("--no-wait")}, handlers);
    if (is_terminal && !waiting_for.empty()) show_progress("");
    if (result && invocation.command->common_options == CommonOptions::change)
        print_notices(daemon, Json{*result});
    if (result || exit_status_of(result.error()) != ExitStatus::timed_out) return result;
    return timeout_error(invocation, waiting_for);
}

Result<ExitStatus> print_result(const Invocation& invocation, const Result<std::string>& result,
                                ResultFormatter formatter) {
    if (!result) return result.error();
    if (invocation.has("--json")) return print(*result + "\n");
    return formatter == nullptr ? ExitStatus::done : print(formatter(Json{*result}));
}

}  // namespace supctl
