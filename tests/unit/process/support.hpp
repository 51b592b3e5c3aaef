#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <string>

#include "supd/base/text.hpp"
#include "supd/process/spawn.hpp"

namespace supd::process {

inline bool mentions(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

template <typename T>
std::string error_of(const Result<T>& result) {
    return result ? "no error" : result.error().message;
}

struct Pipe {
    Pipe();
    std::string read_line() const;  // without its newline; empty at the end
    UniqueFd reader;
    UniqueFd writer;
};

struct TemporaryDirectory {
    TemporaryDirectory();
    TemporaryDirectory(const TemporaryDirectory&) = delete;
    TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
    ~TemporaryDirectory();
    std::string write(const std::string& name, std::string_view text, mode_t mode = 0644) const;
    std::string path;
};

Launch shell(const std::string& script);

// Returns once the program has been executed. After a failure the child has been reaped.
Result<pid_t> spawn(Spawner& spawner, Launch launch);

// Runs it to its end.
std::string output_of(Spawner& spawner, Launch launch);

bool is_running(pid_t pid);

// A decorator for a test that not every machine or user can run. CI skips nothing, so there the test fails.
doctest::skip skip_unless(bool can_run);

// Runs some of this program's tests again, in a process that `prepare` has changed. False if `filter` matches
// none.
bool passes_after(const char* filter, const std::function<bool()>& prepare);

}  // namespace supd::process
