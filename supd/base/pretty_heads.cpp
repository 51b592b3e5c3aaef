#include "supd/base/pretty_heads.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>

#include "supd/base/hash.hpp"

namespace supd {
namespace {

// The terminal's own colours come first, since they suit its background. Red is kept for failures.
constexpr std::array name_colours = {"36",       "33",       "32",      "35",       "34",       "38;5;208",
                                     "38;5;141", "38;5;106", "38;5;75", "38;5;205", "38;5;137", "38;5;30"};
constexpr size_t widest_name_column = 32;

}  // namespace

std::string format_time_of_day(std::chrono::system_clock::time_point time) {
    const std::time_t instant = std::chrono::system_clock::to_time_t(time);
    std::tm local{};
    ::localtime_r(&instant, &local);
    return fmt::format("{:02}:{:02}:{:02}", local.tm_hour, local.tm_min, local.tm_sec);
}

bool wants_colour(int fd) {
    const char* refusal = std::getenv("NO_COLOR");
    const char* type = std::getenv("TERM");
    return (refusal == nullptr || *refusal == '\0') &&
           (type == nullptr || std::string_view{type} != "dumb") && ::isatty(fd) == 1;
}

void PrettyHeads::set_names(const std::vector<std::string>& names) {
    decltype(colours_) colours;
    for (const std::string& name : names) {
        const auto earlier = colours_.find(name);
        colours.emplace(name, earlier != colours_.end() ? earlier->second : next_colour_++);
        width_ = std::max(width_, std::min(name.size(), widest_name_column));
    }
    colours_ = std::move(colours);
}

std::string PrettyHeads::head(std::chrono::system_clock::time_point time, std::string_view name,
                              bool has_colour) {
    width_ = std::max(width_, std::min(name.size(), widest_name_column));
    if (!has_colour) return fmt::format("{} {:{}} | ", format_time_of_day(time), name, width_);
    const auto known = colours_.find(name);
    const size_t index = known != colours_.end() ? known->second : stable_hash(name);
    const bool is_supd = name == "supd" || name.ends_with("/supd");
    return fmt::format("\033[2m{}\033[0m \033[{}m{:{}} |\033[0m ", format_time_of_day(time),
                       is_supd ? "2" : name_colours.at(index % name_colours.size()), name, width_);
}

}  // namespace supd
