#include "prescan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "supd/base/bounds.hpp"

namespace supd::config {
namespace {

Position position_at(std::string_view text, size_t offset, uint32_t file) {
    const std::string_view before = text.substr(0, offset);
    return {file, static_cast<uint32_t>(std::count(before.begin(), before.end(), '\n') + 1),
            static_cast<uint32_t>(offset - (before.rfind('\n') + 1) + 1)};
}

// The offset of the last quote of the string that starts at `at`.
size_t end_of_string(std::string_view text, size_t at) {
    const char quote = text[at];
    const std::string_view triple = quote == '"' ? R"(""")" : "'''";
    const bool is_long = text.substr(at).starts_with(triple);
    for (at += is_long ? triple.size() : 1; at < text.size(); ++at) {
        if (text[at] == '\\' && quote == '"') {
            ++at;
        } else if (!is_long && (text[at] == quote || text[at] == '\n')) {
            return at;
        } else if (is_long && text.substr(at).starts_with(triple)) {
            return std::min(text.find_first_not_of(quote, at), text.size()) - 1;
        }
    }
    return text.size();
}

bool looks_like_utf16(std::string_view text) {
    return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
           (text.size() >= 4 && ((text[0] == 0 && text[2] == 0) != (text[1] == 0 && text[3] == 0)));
}

}  // namespace

bool prescan(uint32_t file, Diagnostics& diagnostics) {
    const std::string_view text = diagnostics.text_of(file);
    const auto refuse = [&](size_t offset, std::string message) {
        diagnostics.error(position_at(text, offset, file), std::move(message));
        return false;
    };
    if (looks_like_utf16(text)) {
        diagnostics.error({file}, "the file is in UTF-16; save it as UTF-8");
        return false;
    }
    if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
        return refuse(nul, "the file holds a NUL byte; a tree file is plain text, in UTF-8");
    }
    size_t parts = 1;
    size_t dots = 0;
    size_t values = 0;
    for (size_t at = 0; at < text.size(); ++at) {
        const char character = text[at];
        if (character == '"' || character == '\'') {
            at = end_of_string(text, at);
        } else if (character == '#') {
            at = std::min(text.find('\n', at), text.size()) - 1;
        } else if (character == '\n') {
            parts = 1;
        } else if (character == '=' || character == ',' || character == '[') {
            parts = 1;
            if (++values > bounds::file_values) {
                return refuse(at, fmt::format("the file has more values than the limit of {}; use a pool for "
                                              "workers that are alike",
                                              bounds::file_values));
            }
        } else if (character == '.' && ++parts > bounds::key_parts) {
            return refuse(at, fmt::format("this dotted key has more parts than the limit of {}; no key of a "
                                          "tree file needs so many",
                                          bounds::key_parts));
        } else if (character == '.' && ++dots > bounds::key_dots) {
            return refuse(at, fmt::format("the file's dotted keys have more dots than the limit of {}; write "
                                          "tables as {{ ... }}, or split the file",
                                          bounds::key_dots));
        }
    }
    return true;
}

}  // namespace supd::config
