#include "supd/protocol/lines.hpp"

#include <array>

#include "supd/base/text.hpp"
#include "supd/protocol/request.hpp"

namespace supd::protocol {

std::string_view name_of(ErrorCode code) {
    static constexpr std::array<std::string_view, 7> names{
        "failed", "no_such_name", "bad_request",     "unsupported_version",
        "denied", "too_large",    "too_many_clients"};
    return names.at(static_cast<size_t>(code));
}

std::string reply_line(std::string_view json) {
    return fmt::format("{{\"version\":{},\"ok\":true,\"result\":{}}}\n", version, json);
}

std::string failure_line(ErrorCode code, std::string_view message) {
    return fmt::format("{{\"version\":{},\"ok\":false,\"error\":{{\"code\":\"{}\",\"message\":{}}}}}\n",
                       version, name_of(code), json_quote(message));
}

std::string progress_line(std::string_view message) {
    return fmt::format("{{\"progress\":{}}}\n", json_quote(message));
}

std::string item_line(std::string_view json) { return fmt::format("{{\"item\":{}}}\n", json); }

std::string missed_line(uint64_t count) { return fmt::format("{{\"missed\":{}}}\n", count); }

}  // namespace supd::protocol
