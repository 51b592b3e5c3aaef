#pragma once

#include <new>

#include "supd/base/result.hpp"

namespace supd {

// For work that changes nothing, and whose size is up to a user: running out of memory fails it, not supd.
// `work` returns a Result.
template <typename Work>
auto if_memory_allows(const char* action, const Work& work) -> decltype(work()) {
    try {
        return work();
    } catch (const std::bad_alloc&) {
        return Error{fmt::format("supd has too little memory to {}", action), ENOMEM};
    }
}

}  // namespace supd
