#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>

#include "supd/base/enums.hpp"
#include "supd/base/time.hpp"

namespace supd {

// Appends one JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD.
void append_json_string(std::string& out, std::string_view text);

// Writes all the JSON that the two programs produce. It appends to a string and builds no document, as one
// `status` can have 100,000 nodes.
//
//     JsonWriter json;
//     json.begin_object().field("name", "db").field("links", names).end_object();
//     send(json.take());
class JsonWriter {
public:
    // `spaced` has a space after each comma and colon.
    enum class Style : uint8_t { compact, spaced };

    explicit JsonWriter(Style style = Style::compact) : style_(style) {}

    JsonWriter& begin_object() { return open('{'); }
    JsonWriter& end_object() { return close('}'); }
    JsonWriter& begin_array() { return open('['); }
    JsonWriter& end_array() { return close(']'); }
    JsonWriter& key(std::string_view name);

    template <typename T>
    JsonWriter& field(std::string_view name, const T& member) {
        return key(name).value(member);
    }

    // Puts the next member or item on a line of its own, indented by its depth.
    JsonWriter& new_line();

    // A value that is JSON already.
    JsonWriter& raw(std::string_view json);

    JsonWriter& value(std::nullptr_t) { return raw("null"); }
    JsonWriter& value(bool truth) { return raw(truth ? "true" : "false"); }
    JsonWriter& value(double number);
    JsonWriter& value(Duration time);          // in seconds, with three decimals
    JsonWriter& value(std::string_view text);  // bytes that are not UTF-8 become U+FFFD
    JsonWriter& value(const std::string& text) { return value(std::string_view{text}); }
    JsonWriter& value(const char* text) { return value(std::string_view{text}); }

    template <std::integral Number>
    JsonWriter& value(Number number) {
        const fmt::format_int digits{number};
        return raw({digits.data(), digits.size()});
    }

    template <NamedEnum Enum>
    JsonWriter& value(Enum choice) {
        return value(name_of(choice));
    }

    template <typename T>
    JsonWriter& value(const std::optional<T>& maybe) {
        return maybe ? value(*maybe) : value(nullptr);
    }

    template <std::ranges::range Items>
    requires(!std::convertible_to<Items, std::string_view>) JsonWriter& value(const Items& items) {
        begin_array();
        for (const auto& item : items) value(item);
        return end_array();
    }

    const std::string& text() const { return text_; }
    std::string take() { return std::move(text_); }

private:
    void separate();
    JsonWriter& open(char bracket);
    JsonWriter& close(char bracket);

    std::string text_;
    size_t depth_ = 0;
    Style style_;
    bool needs_comma_ = false;
};

}  // namespace supd
