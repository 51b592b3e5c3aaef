#pragma once

#include <string>

#include "supctl/client/json.hpp"
#include "supd/base/line_printer.hpp"

namespace supctl {

struct LogLine {
    std::string time;
    std::string name;
    std::string message;
    bool is_unfinished = false;

    // From an item of `logs`. A line from a supervisor process already begins with a time and a name, and
    // those replace the item's own.
    static LogLine of(const Json& item);

    std::string text() const;  // without colour
    void print(std::string& out, supd::LinePrinter& printer) const;
};

}  // namespace supctl
