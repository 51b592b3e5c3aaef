#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"

// The types of event that a listener of supervisord can ask for.
namespace supd::importer {

// From a list with commas, in any case, to the names in upper case. The error has no place.
Result<std::vector<std::string>> parse_event_types(std::string_view list);

// Whether `wanted` is that type, or one above it, as TICK is above TICK_5.
bool includes_event_type(std::string_view wanted, std::string_view type);

// False for the types that supd has no events for.
bool is_ever_sent(std::string_view type);

}  // namespace supd::importer
