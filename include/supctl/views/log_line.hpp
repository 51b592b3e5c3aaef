#pragma once

#include <string>

#include "supctl/client/json.hpp"

namespace supctl {

struct LogLine {
    std::string time;
    std::string name;
    std::string message;

    // From an item of `logs`. A supervisor process has stamped and named its lines already, and those are
    // the time and the name that count.
    static LogLine of(const Json& item);

    std::string text() const;
};

}  // namespace supctl
