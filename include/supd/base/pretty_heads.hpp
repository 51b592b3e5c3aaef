#pragma once

#include <chrono>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace supd {

// "09:05:07", in the local time zone.
std::string format_time_of_day(std::chrono::system_clock::time_point time);

// Whether `fd` is a terminal that can show colours, and NO_COLOR is not set.
bool wants_colour(int fd);

// The start of each line in the pretty log format: "09:05:07 web    | ".
class PrettyHeads {
public:
    // The names get their colours in this order, and one that was here before keeps its own. Any other name
    // takes a colour from its spelling, and widens the column when it first appears.
    void set_names(const std::vector<std::string>& names);

    std::string head(std::chrono::system_clock::time_point time, std::string_view name, bool has_colour);

private:
    std::map<std::string, size_t, std::less<>> colours_;
    size_t next_colour_ = 0;
    size_t width_ = std::string_view{"supd"}.size();
};

}  // namespace supd
