#include "supd/import/names.hpp"

#include <fmt/format.h>

#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

constexpr std::string_view empty_name = "%";

}  // namespace

std::string encode_name(std::string_view name) {
    if (name.empty()) return std::string{empty_name};
    const bool is_reserved = name == "root" || name == "." || name == ".." || name.starts_with('-');
    const bool has_controls = printable(name) != name;
    std::string encoded;
    for (const char letter : name) {
        const auto byte = static_cast<unsigned char>(letter);
        const bool is_plain = byte > ' ' && (byte < 0x7f || !has_controls) &&
                              std::string_view{"%:@/"}.find(letter) == std::string_view::npos &&
                              !(is_reserved && encoded.empty());
        encoded += is_plain ? std::string{letter} : fmt::format("%{:02X}", byte);
    }
    return encoded;
}

std::string decode_name(std::string_view name) {
    if (name == empty_name) return "";
    std::string decoded;
    while (!name.empty()) {
        const auto byte = name.size() >= 3 && name.front() == '%'
                              ? parse_number<uint8_t>(name.substr(1, 2), 16)
                              : std::nullopt;
        decoded += byte ? static_cast<char>(*byte) : name.front();
        name.remove_prefix(byte ? 3 : 1);
    }
    return decoded;
}

std::string worker_name(const ProcessName& process, bool is_unique) {
    return (is_unique ? "" : encode_name(process.group) + ":") + encode_name(process.name);
}

ProcessName process_of(std::string_view worker, std::string_view supervisor) {
    if (supervisor == "root") return {decode_name(worker), decode_name(worker)};
    return {decode_name(supervisor), decode_name(worker.substr(worker.find(':') + 1))};
}

}  // namespace supd::importer
