#pragma once

#include <string>
#include <string_view>

// systemd's journal stamps each line with the time itself, and takes the priority from a prefix.
namespace supd::journald {

inline constexpr std::string_view error = "<3>";
inline constexpr std::string_view warning = "<4>";
inline constexpr std::string_view info = "<6>";

// How a supd tells a supervisor process which of its streams end up there: "1", "2" or "12".
inline constexpr const char* streams_variable = "SUPD_JOURNALD_STREAMS";

// Whether what is written to stdout or stderr ends up in the journal.
bool receives(int fd);

// The value of `streams_variable` for a process whose streams are copied to this one's.
std::string own_streams();

// Removes the prefix from `line` and returns it, if there is one.
std::string_view take_priority(std::string_view& line);

// Writes the lines and a last newline to stderr, and waits. In the journal they count as errors.
void print_error(std::string_view lines);

}  // namespace supd::journald
