#pragma once

#include <string>
#include <string_view>

#include "supd/base/result.hpp"
#include "supd/request/request.hpp"

// The control protocol of docs/protocol.md.
namespace supd::protocol {

inline constexpr unsigned version = 1;

// `wait`, `progress` and `id` (on the wire, `request_id`) are the fields that every command accepts. No
// string holds a NUL.
struct Request {
    request::Any body;
    bool wait = true;
    bool progress = false;
    request::Id id;
};

// The value of "command" on the wire.
std::string_view command_of(const request::Any& body);

// Whether a member of `read_group` may send it.
bool only_reads(const request::Any& body);
// What a user whom the socket's mode lets in may ask as well.
bool only_operates(const request::Any& body);

// The error's code is EPROTONOSUPPORT for another version of the protocol.
Result<Request> parse_request(std::string_view line);
// For the answer to a line that `parse_request` refuses. It is empty if no valid id could be read.
request::Id read_request_id(std::string_view line);

// One line, with its newline. Optional fields that have their default values are left out, so that an older
// supd accepts the request unless it uses a field that is new.
std::string encode(const Request& request);

}  // namespace supd::protocol
