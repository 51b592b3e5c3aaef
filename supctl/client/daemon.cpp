#include "supctl/client/daemon.hpp"

#include <algorithm>
#include <utility>

#include "merged_streams.hpp"
#include "supctl/client/json.hpp"
#include "supctl/client/usage.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

using Kind = protocol::Line::Kind;

// A supervisor process that hangs must not block `status` for the rest of the tree.
constexpr Duration nested_status_timeout = 1s;

// Release 1.0.0 refuses a field that it does not know, and may still be running under a newer supctl.
bool drop_newer_fields(Request& request, const Error& error) {
    if (exit_status_of(error) != ExitStatus::usage_error) return false;
    if (auto* status = std::get_if<request::Status>(&request.body))
        return std::exchange(status->brief, false);
    auto* logs = std::get_if<request::Logs>(&request.body);
    return logs != nullptr && std::exchange(logs->unfinished, false);
}

// Such a message begins with the name of the command, which is one word.
bool is_about_unknown_field(std::string_view message) {
    const size_t space = message.find(' ');
    return space != std::string_view::npos && message.substr(space).starts_with(" has no field ");
}

std::optional<uint32_t> recoveries_of(const Daemon& daemon) {
    const Result<std::string> json = daemon.ask({request::Ping{}});
    return json ? parse_number<uint32_t>(Json{*json}["recoveries"].text()) : std::nullopt;
}

Result<> await_close(Connection& connection, Time deadline) {
    while (true) {
        const auto is_open = connection.receive(deadline);
        if (!is_open) return is_open.error();
        if (!*is_open) return {};
    }
}

}  // namespace

Error read_failure(std::string_view json, std::string_view process) {
    const Json error{json};
    std::string message = error["message"].text();
    if (message.starts_with("there is no command ") || is_about_unknown_field(message))
        message = "this supd is older than supctl, and cannot do that; `supctl upgrade` replaces it";
    if (!process.empty()) message = fmt::format("in {}: {}", process, message);
    const bool is_usage_error = error["code"].text() == name_of(protocol::ErrorCode::bad_request);
    return with_exit_status(is_usage_error ? ExitStatus::usage_error : ExitStatus::failed,
                            {std::move(message)});
}

Result<std::string> Daemon::ask(Request request, const StreamHandlers& handlers) const {
    request.progress = static_cast<bool>(handlers.progress);
    auto connection = Connection::open(socket, request, deadline);
    if (!connection) return connection.error();
    while (true) {
        const bool is_late = std::chrono::steady_clock::now() >= deadline;
        const auto is_open = connection->receive(deadline);
        if (!is_open) return is_open.error();
        if (!*is_open) return cut_off(socket);
        while (const auto line = connection->take_line()) {
            if (line->kind == Kind::failure) {
                const Error error = read_failure(line->json, process_name());
                return drop_newer_fields(request, error) ? ask(std::move(request), handlers) : error;
            }
            if (line->kind != Kind::reply) {
                call_handler(*line, handlers, prefix);
                continue;
            }
            if (handlers.sender) {
                const Result<Sender> sender = connection->sender();
                if (!sender) return sender.error();
                handlers.sender(*sender);
            }
            std::string result = qualify_names(line->json, prefix);
            if (std::holds_alternative<request::Shutdown>(request.body) && request.wait) {
                if (const auto closed = await_close(*connection, deadline); !closed) return closed.error();
            }
            return result;
        }
        if (handlers.end_of_batch) {
            if (const auto handled = handlers.end_of_batch(); !handled) return handled.error();
        }
        // A stream that never pauses would never let `receive` time out.
        if (is_late) return with_exit_status(ExitStatus::timed_out, failure("supd had not finished in time"));
    }
}

Result<ResolvedName> Daemon::resolve(std::string_view address) const {
    const size_t slash = address.find('/');
    if (slash == std::string_view::npos) return ResolvedName{*this, std::string{address}};
    if (slash == 0 || slash + 1 == address.size()) {
        return failure(R"(there is no child named "{}{}"; write NAME, or SUPERVISOR/NAME)", prefix,
                       printable(address));
    }
    const auto nodes = local_tree(std::string{address.substr(0, slash)});
    if (!nodes) return nodes.error();
    const Node& node = nodes->front();
    const std::string_view rest = address.substr(slash + 1);
    if (node.file.empty()) {
        return failure(R"({} is not a supervisor process, so no name begins with it; write "{}{}" alone)",
                       node.name, prefix, printable(rest));
    }
    if (node.socket.empty()) {
        return failure("{} {}, so {}/{} cannot be reached", node.name, state_in_words(node.state), node.name,
                       printable(rest));
    }
    return nested_daemon(node).resolve(rest);
}

Daemon Daemon::nested_daemon(const Node& node) const { return {node.socket, deadline, node.name + "/"}; }

Daemon Daemon::with_timeout(Duration timeout) const {
    return {socket, std::min(deadline, from_now(timeout)), prefix};
}

Result<Tree> Daemon::local_tree(const std::string& name) const {
    const auto json = ask({request::Status{name}});
    if (!json) return json.error();
    return parse_tree(*json);
}

Result<std::string> Daemon::status(const request::Status& request) const {
    auto json = ask({request});
    if (!json) return json;
    return expand_processes(std::move(*json), [&](const std::string& process_socket) {
        return Daemon{process_socket, deadline}
            .with_timeout(nested_status_timeout)
            .status({.brief = request.brief});
    });
}

Result<Tree> Daemon::tree(const std::string& name) const {
    const auto json = status({name});
    if (!json) return json.error();
    return parse_tree(*json);
}

Result<Tree> Daemon::tree_for_metrics() const {
    Result<Tree> nodes = tree();
    if (!nodes) return nodes;
    std::ignore = add_usage(*this, *nodes);  // the other metrics are still of use in another container
    nodes->front().recoveries = recoveries_of(*this);
    for (Node& node : *nodes) {
        if (!node.socket.empty() && node.unreachable.empty())
            node.recoveries = recoveries_of(nested_daemon(node).with_timeout(nested_status_timeout));
    }
    return nodes;
}

}  // namespace supctl
