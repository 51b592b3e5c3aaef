#pragma once

#include <cstdint>

#include "supd/base/result.hpp"

namespace supctl {

using namespace supd;

enum class Exit : uint8_t { done, failed, bad_call, no_daemon, timed_out };

// The exit status travels in the error's code, negated so that it is never taken for an errno.
inline Error with_exit(Exit exit, Error error) {
    error.code = -static_cast<int>(exit);
    return error;
}

inline Exit exit_of(const Error& error) {
    return error.code < 0 ? static_cast<Exit>(-error.code) : Exit::failed;
}

template <typename... Args>
Error bad_call(fmt::format_string<Args...> format, Args&&... args) {
    return with_exit(Exit::bad_call, failure(format, std::forward<Args>(args)...));
}

}  // namespace supctl
