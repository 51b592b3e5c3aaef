#pragma once

#include "log_source.hpp"

namespace supctl::supervisorctl {

inline constexpr std::string_view follow_heading = "==> Press Ctrl-C to exit <==";

// Prints the end of a log, and then what is added to it, until Ctrl-C or until supd exits. For an unreadable
// log it only waits.
Result<> follow_log(const Session& session, const LogSource& source);

}  // namespace supctl::supervisorctl
