#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

namespace supd::logs {

using WallTime = std::chrono::system_clock::time_point;

// A line of output, without its newline. The message is the worker's bytes, which need not be text.
struct Line {
    WallTime time;
    std::string name;
    std::string message;
    bool is_unfinished = false;  // the worker has not written its newline yet
};

using NameFilter = std::function<bool(std::string_view name)>;

}  // namespace supd::logs
