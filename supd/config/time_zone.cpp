// The C library knows the rules of time zones, and is in the program anyway. It answers only for the zone in
// TZ, and takes one that it cannot find for UTC, so this file checks the name first.
#include "time_zone.hpp"

#include <cstdlib>
#include <ctime>
#include <map>
#include <optional>

#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supd::config {
namespace {

// Fixed, so that the same file gives the same spec on any day. They are the years 2020 and 2100.
constexpr time_t first_zone_time = 1'577'836'800;
constexpr time_t last_zone_time = 4'102'444'800;
constexpr time_t zone_sampling_step = 86'400;
constexpr size_t most_zone_file_bytes = 1 << 20;

std::optional<std::string> variable_of_process(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::optional<std::string>{value} : std::nullopt;
}

void use_zone(const std::optional<std::string>& zone) {
    zone ? ::setenv("TZ", zone->c_str(), 1) : ::unsetenv("TZ");
    ::tzset();
}

int32_t offset_at(time_t time) {
    std::tm local{};
    ::localtime_r(&time, &local);
    return static_cast<int32_t>(local.tm_gmtoff);
}

std::vector<spec::UtcOffset> offsets_of_current_zone() {
    std::vector<spec::UtcOffset> offsets{{0, offset_at(first_zone_time)}};
    for (time_t day = first_zone_time; day < last_zone_time; day += zone_sampling_step) {
        time_t changed = day + zone_sampling_step;
        if (offset_at(changed) == offsets.back().seconds) continue;
        for (time_t unchanged = day; changed - unchanged > 1;) {
            const time_t middle = unchanged + (changed - unchanged) / 2;
            (offset_at(middle) == offsets.back().seconds ? unchanged : changed) = middle;
        }
        offsets.push_back({static_cast<uint32_t>(changed), offset_at(changed)});
    }
    return offsets;
}

// With no value for TZ, it is the zone of /etc/localtime.
const std::vector<spec::UtcOffset>& offsets_with(const std::optional<std::string>& zone) {
    static std::map<std::optional<std::string>, std::vector<spec::UtcOffset>> known;
    const auto [entry, is_new] = known.try_emplace(zone);
    if (is_new) {
        const std::optional<std::string> own_zone = variable_of_process("TZ");
        use_zone(zone);
        entry->second = offsets_of_current_zone();
        use_zone(own_zone);
    }
    return entry->second;
}

std::string advice_on_zone(const std::string& name, const std::string& directory) {
    const Result<std::string> table = read_file(directory + "/zone.tab", most_zone_file_bytes);
    if (!table) return R"(; install the package tzdata, or write timezone = "UTC")";
    std::vector<std::string> names;
    for (const std::string_view line : split(*table, '\n')) {
        const std::vector<std::string_view> columns = split(line, '\t');
        if (columns.size() >= 3 && !line.starts_with('#')) names.emplace_back(columns[2]);
    }
    const std::string guess = did_you_mean(name, names);
    return guess.empty() ? R"(; write a name such as "Europe/Berlin" or "UTC")" : guess;
}

Result<std::vector<spec::UtcOffset>> offsets_of_named_zone(const std::string& name, std::string_view origin) {
    if (name == "UTC" || name == "Etc/UTC") return std::vector<spec::UtcOffset>{};
    std::string directory = variable_of_process("TZDIR").value_or("");
    if (directory.empty()) directory = "/usr/share/zoneinfo";
    const Result<std::string> rules =
        read_file(name.starts_with('/') ? name : directory + "/" + name, most_zone_file_bytes);
    if (rules && rules->starts_with("TZif")) return offsets_with(":" + name);
    return failure(R"(the time zone "{}"{} is not in {}{})", name, origin, directory,
                   advice_on_zone(name, directory));
}

// As "CET-1CEST,M3.5.0,M10.5.0/3" is, which needs no file.
bool is_posix_rule(std::string_view zone) { return zone.find_first_of("0123456789") < zone.find('/'); }

}  // namespace

Result<std::vector<spec::UtcOffset>> offsets_of_zone(const std::string& name) {
    if (!name.empty()) return offsets_of_named_zone(name, "");
    const std::optional<std::string> zone = variable_of_process("TZ");
    if (!zone || zone->empty() || is_posix_rule(*zone)) return offsets_with(zone);
    return offsets_of_named_zone(zone->substr(zone->starts_with(':') ? 1 : 0), ", which TZ names,");
}

}  // namespace supd::config
