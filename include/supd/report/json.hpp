#pragma once

#include <string>
#include <string_view>

#include "supd/base/text.hpp"

namespace supd::report {

// `to_json` gives each item as JSON.
template <typename Items, typename ToJson>
std::string json_array(const Items& items, const ToJson& to_json) {
    std::string json = "[";
    for (const auto& item : items) json.append(json.size() > 1 ? "," : "").append(to_json(item));
    return json + "]";
}

template <typename Texts>
std::string json_strings(const Texts& texts) {
    return json_array(texts, [](std::string_view text) { return json_quote(text); });
}

}  // namespace supd::report
