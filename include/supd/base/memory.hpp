#pragma once

#include <new>

#include "supd/base/result.hpp"

namespace supd {

// Runs `work`, which returns a Result, and turns an allocation failure into an Error. Use it for work that
// changes no state and whose size a user decides, such as parsing a tree file.
template <typename Work>
auto catch_out_of_memory(const char* action, const Work& work) -> decltype(work()) {
    try {
        return work();
    } catch (const std::bad_alloc&) {
        return Error{fmt::format("supd has too little memory to {}", action), ENOMEM};
    }
}

}  // namespace supd
