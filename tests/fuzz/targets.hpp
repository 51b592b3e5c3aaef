#pragma once

#include <span>
#include <string_view>

// Each parser of the project, behind one kind of call. The fuzzer and the unit tests both go through these.
namespace supd::fuzz {

struct Target {
    std::string_view name;  // also that of its directory in corpus/
    // Whether the input was accepted. Throws if the outcome breaks a promise. Files go in the current
    // directory.
    bool (*take)(std::string_view input);
};

std::span<const Target> targets();

}  // namespace supd::fuzz
