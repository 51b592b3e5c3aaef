#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "supd/base/result.hpp"

namespace supd::protocol {

// A member of a request's JSON object. Any value that no field can take is `std::monostate`.
struct Member {
    std::string key;
    std::variant<std::monostate, bool, uint32_t, std::string, std::vector<std::string>> value;
};

// No document is built, so the memory that a line can claim does not depend on how it nests.
Result<std::vector<Member>> read_members(std::string_view line);

}  // namespace supd::protocol
