#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "supd/base/result.hpp"

namespace supd::protocol {

// A whole number that is negative, or too large for 32 bits.
struct OtherInteger {
    std::string digits;
};

// A member of a request's JSON object. Any value that no field can take is `std::monostate`.
struct Member {
    std::string key;
    std::variant<std::monostate, bool, uint32_t, OtherInteger, std::string, std::vector<std::string>> value;
};

struct Members {
    std::vector<Member> members;  // after an error, those that could be read
    Result<> outcome;
};

// No document is built, so the memory that a line can claim does not depend on how it nests.
Members read_members(std::string_view line);

}  // namespace supd::protocol
