#include "spawn_wait.hpp"

#include <poll.h>

#include "output.hpp"
#include "supd/base/text.hpp"
#include "supd/protocol/hex.hpp"

namespace supctl {
namespace {

// Another process may have made the descriptor non-blocking, as ssh and Node.js do.
Result<> write_patiently(int fd, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = ::write(fd, bytes.data(), bytes.size());
        if (count < 0 && errno != EAGAIN && errno != EINTR) return errno_error("cannot write the output");
        pollfd room{fd, POLLOUT, 0};
        if (count < 0) ::poll(&room, 1, -1);
        if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
    }
    return {};
}

// Joins the items of one read into few writes, and keeps the order of stdout and stderr.
class InstanceOutput {
public:
    void add(int fd, std::string_view bytes) {
        if (fd != fd_) std::ignore = flush();
        fd_ = fd;
        unwritten_ += bytes;
    }

    void add(const Json& item) {
        const std::string stream = item["stream"].text();
        if (stream.empty()) return;  // the first item has only the name
        const std::string hex = item["bytes"].text();
        add(stream == "stderr" ? STDERR_FILENO : STDOUT_FILENO,
            hex.empty() ? item["message"].text() : protocol::from_hex(hex).value_or(""));
        if (!item["no_newline"].is_true()) unwritten_ += '\n';
    }

    // It goes on giving the first error.
    Result<> flush() {
        if (outcome_) outcome_ = write_patiently(fd_, unwritten_);
        unwritten_.clear();
        return outcome_;
    }

private:
    int fd_ = STDOUT_FILENO;
    std::string unwritten_;
    Result<> outcome_;
};

Error explain_broken_wait(const Invocation& invocation, const Error& error, const std::string& name) {
    const ExitStatus status = exit_status_of(error);
    if (name.empty()) return error;
    if (status == ExitStatus::timed_out) {
        return with_exit_status(
            status, failure("timed out after {}, so supd stops {}", invocation.text("--timeout"), name));
    }
    if (status != ExitStatus::no_daemon) return error;
    return with_exit_status(
        status,
        failure("supd went away before {0} had ended; after a crash it recovers, and stops {0}", name));
}

}  // namespace

Result<ExitStatus> spawn_and_wait(const Invocation& invocation, const Daemon& daemon,
                                  const request::Spawn& spawn) {
    if (invocation.has("--no-wait"))
        return usage_error("--wait does not go with --no-wait; leave out one of them");
    const bool as_json = invocation.has("--json");
    std::string name;
    InstanceOutput output;
    StreamHandlers handlers;
    handlers.item = [&](const std::string& item) {
        if (name.empty()) name = Json{item}["name"].text();
        as_json ? output.add(STDOUT_FILENO, item + "\n") : output.add(Json{item});
    };
    handlers.end_of_batch = [&] { return output.flush(); };

    const Result<std::string> reply = daemon.ask({spawn}, handlers);
    if (reply && as_json) output.add(STDOUT_FILENO, *reply + "\n");
    if (const Result<> written = output.flush(); !written) return Error{written.error().message};
    if (!reply) return explain_broken_wait(invocation, reply.error(), name);
    const Json result{*reply};
    print_notices(daemon, result);
    return static_cast<ExitStatus>(parse_number<uint8_t>(result["exit_status"].text()).value_or(1));
}

}  // namespace supctl
