#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The lines that a daemon sends, each with its newline. A `json` argument is ready-made, and on one line.
namespace supd::protocol {

enum class ErrorCode : uint8_t {
    failed,
    no_such_name,
    bad_request,
    unsupported_version,
    denied,
    too_large,
    too_many_clients
};

std::string_view name_of(ErrorCode code);

std::string reply_line(std::string_view json);
std::string failure_line(ErrorCode code, std::string_view message);
std::string progress_line(std::string_view message);
std::string item_line(std::string_view json);
std::string missed_line(uint64_t count);

}  // namespace supd::protocol
