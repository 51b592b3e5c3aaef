#pragma once

#include <cstdint>

#include "supd/base/result.hpp"

namespace supctl {

using namespace supd;

enum class ExitStatus : uint8_t { done, failed, usage_error, no_daemon, timed_out };

// The exit status travels in the error's code, negated so that it is never taken for an errno.
inline Error with_exit_status(ExitStatus exit, Error error) {
    error.code = -static_cast<int>(exit);
    return error;
}

inline ExitStatus exit_status_of(const Error& error) {
    return error.code < 0 ? static_cast<ExitStatus>(-error.code) : ExitStatus::failed;
}

template <typename... Args>
Error usage_error(fmt::format_string<Args...> format, Args&&... args) {
    return with_exit_status(ExitStatus::usage_error, failure(format, std::forward<Args>(args)...));
}

}  // namespace supctl
