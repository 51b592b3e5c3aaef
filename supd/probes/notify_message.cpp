#include "supd/probes/notify_message.hpp"

#include <algorithm>
#include <cstdint>

#include "supd/base/text.hpp"

namespace supd::probes {
namespace {

std::optional<Duration> parse_microseconds(std::string_view text) {
    const std::optional<uint64_t> count = parse_number<uint64_t>(text);
    if (!count) return std::nullopt;
    if (*count > static_cast<uint64_t>(forever / 1us)) return forever;
    return std::chrono::microseconds{*count};
}

bool is_descriptor_name(std::string_view name) {
    const auto is_allowed = [](unsigned char byte) { return byte >= ' ' && byte < 0x7f && byte != ':'; };
    return !name.empty() && name.size() <= 255 && std::ranges::all_of(name, is_allowed);
}

}  // namespace

NotifyMessage parse_notify_message(std::string_view datagram) {
    if (datagram.size() > notify_message_bytes) return {};
    if (datagram.ends_with('\0')) datagram.remove_suffix(1);
    if (datagram.find('\0') != std::string_view::npos) return {};

    std::vector<std::string_view> lines = split(datagram, '\n');
    std::erase(lines, "");
    const auto has = [&](std::string_view line) { return std::ranges::find(lines, line) != lines.end(); };
    const auto value_of = [&](std::string_view key) -> std::optional<std::string_view> {
        const auto found = std::ranges::find_if(lines, [&](auto line) { return line.starts_with(key); });
        if (found == lines.end()) return std::nullopt;
        return found->substr(key.size());
    };
    if (has("BARRIER=1")) return {.barrier = lines.size() == 1};

    const std::string_view name = value_of("FDNAME=").value_or("");
    NotifyMessage message{
        .ready = has("READY=1"),
        .stopping = has("STOPPING=1"),
        .watchdog = has("WATCHDOG=1"),
        .watchdog_trigger = has("WATCHDOG=trigger"),
        .watchdog_interval = parse_microseconds(value_of("WATCHDOG_USEC=").value_or("")),
        .extend_timeout = parse_microseconds(value_of("EXTEND_TIMEOUT_USEC=").value_or("")),
        .fd_store = has("FDSTORE=1"),
        .fd_store_remove = has("FDSTOREREMOVE=1") && is_descriptor_name(name),
        .fd_poll = !has("FDPOLL=0"),
        .main_pid = parse_number<int>(value_of("MAINPID=").value_or("")),
    };
    if (const auto status = value_of("STATUS=")) message.status = *status;
    if (message.watchdog_interval == 0s) message.watchdog_interval = forever;
    if (message.main_pid <= 0) message.main_pid.reset();
    if (is_descriptor_name(name)) message.fd_name = name;
    return message;
}

}  // namespace supd::probes
