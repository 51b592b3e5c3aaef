#include "supd/base/json_writer.hpp"

#include <nlohmann/json.hpp>

namespace supd {

void append_json_string(std::string& out, std::string_view text) {
    // Most strings need no escape, and the library's serializer is slow to set up.
    const auto is_plain = [](unsigned char byte) {
        return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
    };
    if (std::ranges::all_of(text, is_plain)) {
        out += '"';
        out += text;
        out += '"';
    } else {
        out += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    }
}

void JsonWriter::separate() {
    if (!std::exchange(needs_comma_, true)) return;
    text_ += ',';
    if (style_ == Style::spaced) text_ += ' ';
}

JsonWriter& JsonWriter::open(char bracket) {
    separate();
    text_ += bracket;
    ++depth_;
    needs_comma_ = false;
    return *this;
}

JsonWriter& JsonWriter::close(char bracket) {
    text_ += bracket;
    --depth_;
    needs_comma_ = true;
    return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
    value(name);
    text_ += ':';
    if (style_ == Style::spaced) text_ += ' ';
    needs_comma_ = false;
    return *this;
}

JsonWriter& JsonWriter::new_line() {
    if (std::exchange(needs_comma_, false)) text_ += ',';
    text_.append(1, '\n').append(depth_, ' ');
    return *this;
}

JsonWriter& JsonWriter::raw(std::string_view json) {
    separate();
    text_ += json;
    return *this;
}

JsonWriter& JsonWriter::value(double number) { return raw(fmt::format("{}", number)); }

JsonWriter& JsonWriter::value(Duration time) {
    const auto milliseconds = time / 1ms;
    return raw(fmt::format("{}.{:03}", milliseconds / 1000, milliseconds % 1000));
}

JsonWriter& JsonWriter::value(std::string_view text) {
    separate();
    append_json_string(text_, text);
    return *this;
}

}  // namespace supd
