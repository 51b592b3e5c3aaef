#pragma once

#include <new>

#include "supd/base/result.hpp"

namespace supd {

// While one exists, an allocation that fails throws, where the daemon would otherwise wait for memory.
class NoWaitForMemory {
public:
    NoWaitForMemory() = default;
    NoWaitForMemory(const NoWaitForMemory&) = delete;
    NoWaitForMemory& operator=(const NoWaitForMemory&) = delete;
    ~NoWaitForMemory() { std::set_new_handler(previous_handler_); }

private:
    std::new_handler previous_handler_ = std::set_new_handler(nullptr);
};

// Runs `work`, which returns a Result, and turns an allocation failure into an Error. Use it for work that
// changes no state and whose size a user decides, such as parsing a tree file.
template <typename Work>
auto catch_out_of_memory(const char* action, const Work& work) -> decltype(work()) {
    try {
        const NoWaitForMemory no_wait;
        return work();
    } catch (const std::bad_alloc&) {
        return Error{fmt::format("supd has too little memory to {}", action), ENOMEM};
    }
}

}  // namespace supd
