#pragma once

#include "supd/process/forked_call.hpp"
#include "supd/snapshot/spec.hpp"

// TOML is parsed in a process of its own. A parse can wait on a hung file system or crash, and it takes many
// times the memory of its result. These two carry that result from the one process to the other.
namespace supd::daemon {

// Makes the work of a ForkedCall from a function that returns a Result.
template <typename Parse>
process::ForkedCall::Work encoding(Parse parse) {
    return [parse]() -> Result<std::string> {
        const auto parsed = parse();
        if (!parsed) return parsed.error();
        std::string bytes;
        snapshot::append_binary(bytes, *parsed);
        return bytes;
    };
}

template <typename T>
Result<T> decode(const Result<std::string>& answer) {
    if (!answer) return answer.error();
    T value;
    if (const Result<> loaded = snapshot::load_binary(*answer, value); !loaded) return loaded.error();
    return value;
}

}  // namespace supd::daemon
