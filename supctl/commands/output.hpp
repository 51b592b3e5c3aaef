#pragma once

#include "command.hpp"
#include "supctl/client/json.hpp"

namespace supctl {

// Writes to stdout, in one write.
Result<ExitStatus> print(std::string_view text);

// Writes "supctl: MESSAGE" to stderr.
void print_diagnostic(std::string_view message);

// Writes a result's `notices` to stderr.
void print_notices(const Daemon& daemon, const Json& result);

// The lines of a result's `text` field, with control characters escaped.
std::string result_text(const Json& result);

Error timeout_error(const Invocation& invocation, std::string_view waiting_for = {});

// Sends a request that may take a while. Meanwhile a terminal is told what supd is waiting for.
Result<std::string> send_request(const Invocation& invocation, const Daemon& daemon, request::Any body);

// Prints the result's JSON for --json. Otherwise prints what `formatter` returns, or nothing if it is null.
using ResultFormatter = std::string (*)(const Json& result);
Result<ExitStatus> print_result(const Invocation& invocation, const Result<std::string>& result,
                                ResultFormatter formatter = nullptr);

// Sends `body` to the supd that has the child NAME, with its `name` filled in, and prints the result.
template <typename Body>
Result<ExitStatus> run_for_child(const Invocation& invocation, Body body,
                                 ResultFormatter formatter = nullptr) {
    const auto child = invocation.resolve(invocation.text("NAME"));
    if (!child) return child.error();
    body.name = child->name;
    return print_result(invocation, send_request(invocation, child->daemon, std::move(body)), formatter);
}

}  // namespace supctl
