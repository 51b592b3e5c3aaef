#pragma once

#include <memory>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"

namespace supd::probes {

// Implements `ready = { fd = N }`: calls `ready` at the first newline. Keep it for the whole run, so that
// what the worker writes later is read and discarded. The callback may destroy it.
class ReadyPipe {
public:
    static Result<std::unique_ptr<ReadyPipe>> create(loop::Loop& loop, loop::Callback ready);
    // Takes over a pipe inherited through an upgrade. `ready` may be empty.
    static Result<std::unique_ptr<ReadyPipe>> adopt(loop::Loop& loop, UniqueFd read_end,
                                                    loop::Callback ready);

    UniqueFd take_write_end() { return std::move(write_end_); }
    int fd() const { return read_end_.get(); }  // it stays open, so that a saved number never goes stale

    // Calls `ready` now if the newline is in the pipe. Call it before handling the worker's exit.
    void drain();

private:
    ReadyPipe() = default;

    UniqueFd read_end_;
    UniqueFd write_end_;
    loop::Callback ready_;
    loop::Watch watch_;
};

}  // namespace supd::probes
