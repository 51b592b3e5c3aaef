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

Line open_line(std::string_view text) {
    static_assert(version == 1);
    static constexpr auto beginnings = std::to_array<Line>({
        {Line::Kind::reply, R"({"version":1,"ok":true,"result":)"},
        {Line::Kind::failure, R"({"version":1,"ok":false,"error":)"},
        {Line::Kind::progress, R"({"progress":)"},
        {Line::Kind::item, R"({"item":)"},
        {Line::Kind::missed, R"({"missed":)"},
    });
    for (const auto& [kind, beginning] : beginnings) {
        if (text.starts_with(beginning) && text.ends_with('}')) {
            return {kind, text.substr(beginning.size(), text.size() - beginning.size() - 1)};
        }
    }
    return {Line::Kind::unknown, text};
}

}  // namespace supd::protocol
