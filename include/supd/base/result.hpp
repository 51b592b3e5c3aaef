#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <utility>
#include <variant>

namespace supd {

// What was tried, on what, and why it failed. Whoever decides what happens next reports it, once.
struct Error {
    std::string message;
    int code = 0;  // errno, where a system call was the cause

    // Whether memory, processes or descriptors ran out, so that the same call may succeed later.
    bool is_shortage() const { return code == EAGAIN || code == ENOMEM || code == EMFILE || code == ENFILE; }
};

template <typename... Args>
Error failure(fmt::format_string<Args...> format, Args&&... args) {
    return {fmt::format(format, std::forward<Args>(args)...)};
}

template <typename... Args>
Error errno_error(fmt::format_string<Args...> format, Args&&... args) {
    const int code = errno;
    return {fmt::format(format, std::forward<Args>(args)...) + ": " + std::strerror(code), code};
}

// A value or an Error. `Result<>` has no value, and `return {};` is its success.
template <typename T = std::monostate>
class [[nodiscard]] Result {
public:
    Result() = default;
    Result(T value) : value_or_error_(std::in_place_index<0>, std::move(value)) {}
    Result(Error error) : value_or_error_(std::in_place_index<1>, std::move(error)) {}

    explicit operator bool() const { return value_or_error_.index() == 0; }
    T& operator*() { return std::get<0>(value_or_error_); }
    const T& operator*() const { return std::get<0>(value_or_error_); }
    T* operator->() { return &**this; }
    const T* operator->() const { return &**this; }
    const Error& error() const { return std::get<1>(value_or_error_); }

private:
    std::variant<T, Error> value_or_error_;
};

}  // namespace supd
