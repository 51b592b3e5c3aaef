#pragma once

#include "command.hpp"
#include "supctl/client/json.hpp"

namespace supctl {

// To stdout, in one write.
Result<Exit> print(std::string_view text);

// To stderr, as a line of supctl's own.
void complain(std::string_view message);

// The `text` of a result.
std::string text_of(const Json& result);

Error timeout_of(const Call& call, std::string_view waiting_for = {});

// Sends a request that may take a while. Meanwhile a terminal is told what supd is waiting for.
Result<std::string> perform(const Call& call, const Daemon& daemon, request::Any body);

// Prints a result as it is for --json, and else as `wording` puts it, if there is one.
using Wording = std::string (*)(const Json& result);
Result<Exit> print_result(const Call& call, const Result<std::string>& result, Wording wording = nullptr);

// Performs and reports a request about the child NAME, at the supd that has it.
template <typename Body>
Result<Exit> report_on_child(const Call& call, Body body, Wording wording = nullptr) {
    const auto child = call.resolve(call.text("NAME"));
    if (!child) return child.error();
    body.name = child->name;
    return print_result(call, perform(call, child->daemon, std::move(body)), wording);
}

}  // namespace supctl
