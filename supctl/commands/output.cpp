#include "output.hpp"

#include <sys/ioctl.h>

#include "supctl/views/style.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

void write_to_stderr(std::string_view text) { static_cast<void>(write_all(STDERR_FILENO, text)); }

// Each message takes the place of the last, so it must fit on one line.
void show_progress(std::string_view message) {
    winsize size{};
    ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    const size_t room = size.ws_col > 0 ? size.ws_col - 1U : 79;
    write_to_stderr(fmt::format("\r{}\033[K", cut_to(printable(message), room)));
}

}  // namespace

Result<Exit> print(std::string_view text) {
    const auto written = write_all(STDOUT_FILENO, text);
    if (!written) return failure("cannot write the output: {}", std::strerror(written.error().code));
    return Exit::done;
}

void complain(std::string_view message) {
    write_to_stderr(fmt::format("supctl: {}\n", printable_lines(message)));
}

std::string text_of(const Json& result) {
    std::string text;
    for (const Json& line : result["text"].items()) text += printable(line.text()) + "\n";
    return text;
}

Error timeout_of(const Call& call, std::string_view waiting_for) {
    return with_exit(
        Exit::timed_out,
        failure("timed out after {}{}{}{}", call.text("--timeout"), waiting_for.empty() ? "" : ", ",
                waiting_for, call.command->reach == Reach::changes ? "; the work carries on" : ""));
}

Result<std::string> perform(const Call& call, const Daemon& daemon, request::Any body) {
    const bool is_terminal = ::isatty(STDERR_FILENO) == 1;
    std::string waiting_for;
    Listener listener;
    if (is_terminal || call.deadline != never) {
        listener.progress = [&](const std::string& message) {
            waiting_for = message;
            if (is_terminal) show_progress(message);
        };
    }
    auto result = daemon.ask({.body = std::move(body), .wait = !call.has("--no-wait")}, listener);
    if (is_terminal && !waiting_for.empty()) show_progress("");
    if (result || exit_of(result.error()) != Exit::timed_out) return result;
    return timeout_of(call, waiting_for);
}

Result<Exit> print_result(const Call& call, const Result<std::string>& result, Wording wording) {
    if (!result) return result.error();
    if (call.has("--json")) return print(*result + "\n");
    return wording == nullptr ? Exit::done : print(wording(Json{*result}));
}

}  // namespace supctl
