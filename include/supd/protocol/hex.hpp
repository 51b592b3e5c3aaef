#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

// A terminal's bytes need not be text, so they travel as two hexadecimal digits each.
namespace supd::protocol {

inline std::string to_hex(std::string_view bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string hex;
    hex.reserve(2 * bytes.size());
    for (const unsigned char byte : bytes) hex.append({digits[byte >> 4], digits[byte & 0xf]});
    return hex;
}

inline std::optional<std::string> from_hex(std::string_view hex) {
    if (hex.size() % 2 != 0) return std::nullopt;
    std::string bytes;
    for (size_t at = 0; at < hex.size(); at += 2) {
        unsigned char byte = 0;
        const char* end = hex.data() + at + 2;
        if (std::from_chars(hex.data() + at, end, byte, 16).ptr != end) return std::nullopt;
        bytes += static_cast<char>(byte);
    }
    return bytes;
}

}  // namespace supd::protocol
