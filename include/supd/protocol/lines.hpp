#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "supd/base/enums.hpp"
#include "supd/request/request.hpp"

// The lines that a daemon sends, each with its newline. A `json` argument is ready-made, and on one line.
namespace supd::protocol {

SUPD_ENUM(ErrorCode, failed, no_such_name, bad_request, unsupported_version, denied, too_large,
          too_many_clients, too_many_requests, cancelled);

std::string reply_line(std::string_view json);
std::string failure_line(ErrorCode code, std::string_view message);
std::string progress_line(std::string_view message);
std::string item_line(std::string_view json);
std::string missed_line(uint64_t count);

// One of those lines, as part of the answer to the request that has this id, if it has one.
std::string with_request_id(std::string line, const request::Id& id);

// One of the lines above, without a `request_id`. It is recognised by its fixed prefix, so that a large
// result is parsed only once.
struct Line {
    enum class Kind : uint8_t { reply, failure, progress, item, missed, unknown };

    Kind kind = Kind::unknown;
    std::string_view json;  // the result, the error, the message, the item or the count
};

// `text` is without its newline.
Line parse_line(std::string_view text);

}  // namespace supd::protocol
