#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::logs {

struct Rotation {
    uint64_t max_size = 0;  // 0 never rotates
    uint32_t keep = 0;
};

// The system calls on a log file. Any of them can hang, and so can the destructor, so LogFile makes them off
// the loop. The descriptor keeps its number when the file is rotated.
class RotatingFile {
public:
    enum class Kind : uint8_t { on_disk, pipe_or_terminal, other_device };

    struct Problems {
        size_t lost_lines = 0;
        int write_errno = 0;
        std::optional<Error> rotation_error;  // only for the first of several failures in a row
    };

    RotatingFile(std::string path, UniqueFd inherited);  // it does not touch the file system

    // Creates the file and its directories as needed. Does nothing after it has succeeded once.
    Result<Kind> open();
    int fd() const { return fd_.get(); }

    // Writes `lines` from the offset `done`, which it advances as it goes.
    Problems append(std::string_view lines, std::atomic<size_t>& done, Rotation rotation);

private:
    Result<std::string_view> rotate_and_fit(std::string_view lines, Rotation rotation);
    void write(std::string_view lines, std::atomic<size_t>& done, Problems& problems);
    void move_to_high_number();
    void refresh_size();
    Result<> shift_old_files(uint32_t keep) const;
    Result<> rotate(uint32_t keep);

    std::string path_;
    UniqueFd fd_;
    UniqueFd low_copy_;  // until `open` closes it
    std::optional<Kind> kind_;
    uint64_t size_ = 0;
    bool rotates_ = false;
    bool rotation_failed_ = false;
    bool ends_mid_line_ = false;
};

}  // namespace supd::logs
