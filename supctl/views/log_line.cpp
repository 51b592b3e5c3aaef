#include "supctl/views/log_line.hpp"

#include <ctime>

#include "supd/base/text.hpp"

namespace supctl {
namespace {

std::string head_of(const LogLine& line) { return printable(fmt::format("{} {} ", line.time, line.name)); }

std::chrono::system_clock::time_point parse_time(const std::string& time) {
    std::tm parts{};
    const bool is_valid = ::strptime(time.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) != nullptr;
    return std::chrono::system_clock::from_time_t(is_valid ? ::timegm(&parts) : 0);
}

}  // namespace

std::string clock_time(const std::string& time) { return supd::format_time_of_day(parse_time(time)); }

LogLine LogLine::of(const Json& item) {
    LogLine line{item["time"].text(), item["name"].text(), item["message"].text(),
                 item["unfinished"].is_true()};
    const size_t stamp_end = line.time.size();
    const std::string stamp_to_name = fmt::format("Z {}/", line.name);
    if (stamp_end == 0 || line.message.find(stamp_to_name) != stamp_end - 1) return line;
    const size_t name_end = line.message.find(' ', stamp_end + 1);
    if (name_end == std::string::npos) return line;
    return {line.message.substr(0, stamp_end), line.message.substr(stamp_end + 1, name_end - stamp_end - 1),
            line.message.substr(name_end + 1)};
}

void LogLine::print(std::string& out, supd::LinePrinter& printer) const {
    printer.append(out, {name, head_of(*this), message, is_unfinished});
}

void LogLine::print_pretty(std::string& out, supd::LinePrinter& printer, supd::PrettyHeads& heads,
                           bool has_colour) const {
    printer.append(out,
                   {name, heads.head(parse_time(time), printable(name), has_colour), message, is_unfinished});
}

}  // namespace supctl
