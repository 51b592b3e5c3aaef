#pragma once

#include <string>

#include "supd/logs/logs.hpp"
#include "supd/loop/blocking_call.hpp"

namespace supd::daemon {

// The daemon key `pid_file`.
class OwnPidFile {
public:
    OwnPidFile(loop::Loop& loop, logs::Logs& logs, pid_t pid) : loop_(loop), logs_(logs), pid_(pid) {}

    // Writes the file at `path`, and removes the one before, off the loop. An empty path is no file.
    void use(const std::string& path);
    // Waits for that, for 2 s at most. For when supd starts or exits.
    void wait();

private:
    void start_call();

    loop::Loop& loop_;
    logs::Logs& logs_;
    pid_t pid_;
    std::string wanted_;
    std::string current_;  // as of the latest call
    loop::BlockingCall call_;
};

}  // namespace supd::daemon
