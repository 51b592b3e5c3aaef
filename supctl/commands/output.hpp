#pragma once

#include "command.hpp"
#include "supctl/client/json.hpp"

namespace supctl {

// To stdout, in one write.
Result<ExitStatus> print(std::string_view text);

// To stderr, as a line of supctl's own.
void print_diagnostic(std::string_view message);

// The `text` of a result.
std::string result_text(const Json& result);

Error timeout_error(const Invocation& invocation, std::string_view waiting_for = {});

// Sends a request that may take a while. Meanwhile a terminal is told what supd is waiting for.
Result<std::string> send_request(const Invocation& invocation, const Daemon& daemon, request::Any body);

// Prints a result as it is for --json, and else as `formatter` puts it, if there is one.
using ResultFormatter = std::string (*)(const Json& result);
Result<ExitStatus> print_result(const Invocation& invocation, const Result<std::string>& result,
                                ResultFormatter formatter = nullptr);

// Performs and reports a request about the child NAME, at the supd that has it.
template <typename Body>
Result<ExitStatus> run_for_child(const Invocation& invocation, Body body,
                                 ResultFormatter formatter = nullptr) {
    const auto child = invocation.resolve(invocation.text("NAME"));
    if (!child) return child.error();
    body.name = child->name;
    return print_result(invocation, send_request(invocation, child->daemon, std::move(body)), formatter);
}

}  // namespace supctl
