#pragma once

#include <string>

#include "supctl/client/json.hpp"
#include "supd/base/line_printer.hpp"
#include "supd/base/pretty_heads.hpp"

namespace supctl {

// "09:05:07" in the local zone, from a time of the protocol.
std::string clock_time(const std::string& time);

struct LogLine {
    std::string time;
    std::string name;
    std::string message;
    bool is_unfinished = false;

    // From an item of `logs`. A line from a supervisor process already begins with a time and a name, and
    // those replace the item's own.
    static LogLine of(const Json& item);

    void print(std::string& out, supd::LinePrinter& printer) const;
    void print_pretty(std::string& out, supd::LinePrinter& printer, supd::PrettyHeads& heads,
                      bool has_colour) const;
};

}  // namespace supctl
