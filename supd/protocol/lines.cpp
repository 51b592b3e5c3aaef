#include "supd/protocol/lines.hpp"

#include <array>

#include "supd/base/json_writer.hpp"
#include "supd/protocol/request.hpp"

namespace supd::protocol {
namespace {

JsonWriter begin_reply(bool ok) {
    JsonWriter json;
    json.begin_object().field("version", version).field("ok", ok);
    return json;
}

std::string end_line(JsonWriter& json) { return json.end_object().take() + '\n'; }

}  // namespace

std::string reply_line(std::string_view json) { return end_line(begin_reply(true).key("result").raw(json)); }

std::string failure_line(ErrorCode code, std::string_view message) {
    JsonWriter json = begin_reply(false);
    json.key("error").begin_object().field("code", code).field("message", message).end_object();
    return end_line(json);
}

std::string progress_line(std::string_view message) {
    return end_line(JsonWriter{}.begin_object().field("progress", message));
}

std::string item_line(std::string_view json) {
    return end_line(JsonWriter{}.begin_object().key("item").raw(json));
}

std::string missed_line(uint64_t count) {
    return end_line(JsonWriter{}.begin_object().field("missed", count));
}

std::string with_request_id(std::string line, const request::Id& id) {
    if (id) line.insert(1, fmt::format(R"("request_id":{},)", id.json));
    return line;
}

Line parse_line(std::string_view text) {
    static_assert(version == 1);
    static constexpr auto prefixes = std::to_array<Line>({
        {Line::Kind::reply, R"({"version":1,"ok":true,"result":)"},
        {Line::Kind::failure, R"({"version":1,"ok":false,"error":)"},
        {Line::Kind::progress, R"({"progress":)"},
        {Line::Kind::item, R"({"item":)"},
        {Line::Kind::missed, R"({"missed":)"},
    });
    for (const auto& [kind, prefix] : prefixes) {
        if (text.starts_with(prefix) && text.ends_with('}')) {
            return {kind, text.substr(prefix.size(), text.size() - prefix.size() - 1)};
        }
    }
    return {Line::Kind::unknown, text};
}

}  // namespace supd::protocol
