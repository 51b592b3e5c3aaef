#pragma once

#include <functional>
#include <string>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"

namespace supd::process {

// Runs a function in a copy of this process, and brings back what it returns. The function sees this
// process's memory as it was at the start. Destroying the call kills the copy, which the caller's Reaper
// reaps.
class ForkedCall {
public:
    using Work = std::function<Result<std::string>()>;
    using Done = std::function<void(const Result<std::string>&)>;

    // `done` is called from the loop, and may destroy the call. `action` completes "cannot ..." in the error
    // of a copy that has crashed or hung.
    ForkedCall(loop::Loop& loop, std::string action, const Work& work, Done done);
    ~ForkedCall();

    // For when there is no loop yet. It waits as long as it takes, unless `gives_up` says otherwise.
    static Result<std::string> run(const std::string& action, const Work& work,
                                   const std::function<bool()>& gives_up = nullptr);

private:
    struct Copy {
        pid_t pid = 0;
        UniqueFd answer_pipe;
        std::string answer;

        void start(const std::string& action, const Work& work);
        bool read_answer();  // true once there is no more to come
        Result<std::string> outcome(const std::string& action) const;
    };

    void finish(const Result<std::string>& outcome);

    std::string action_;
    Done done_;
    Copy copy_;
    loop::Watch watch_;
    loop::Timer timer_;
};

}  // namespace supd::process
