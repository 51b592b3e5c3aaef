#pragma once

#include <string>
#include <string_view>

#include "supd/report/history.hpp"

// The text of a `history_file`. It is a stored format, which docs/alerts.md describes. A field or a kind of
// line may be added; any other change takes a new version, and code that still reads the old ones.
namespace supd::report {

// A whole file. The lines below can be appended to it.
std::string history_text(const History& history);

std::string event_line(WallTime time, const Event& event);
std::string crash_line(const Crash& crash);
std::string forget_line(std::string_view worker);

// Fails if the text that begins so is not a history that this release can read. A torn one passes.
Result<> check_history_start(std::string_view start);

// Skips each line that it cannot read. The causes are numbered anew, from History::first_earlier_cause.
History parse_history(std::string_view text);

}  // namespace supd::report
