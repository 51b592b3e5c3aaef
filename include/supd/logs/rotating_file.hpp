#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "supd/base/location.hpp"
#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/logs/file_settings.hpp"

namespace supd::logs {

// What an earlier daemon knew of a log file.
struct EarlierFile {
    UniqueFd fd;            // after an upgrade
    std::string real_path;  // see Location; empty if it had not opened the file
};

// The system calls on a log file. Any of them can hang, and so can the destructor, so LogFile makes them off
// the loop. The descriptor keeps its number when the file is rotated or reopened.
class RotatingFile {
public:
    enum class Kind : uint8_t { on_disk, pipe_or_terminal, socket, other_device };

    struct Problems {
        size_t lost_lines = 0;
        std::string cause_of_loss;
        std::string warning;  // only for the first of several failures in a row
    };

    RotatingFile(std::string path, EarlierFile earlier);  // it does not touch the file system

    // Creates the file and its directories as needed. After it has succeeded once, it only takes the
    // settings.
    Result<Kind> open(const FileSettings& settings);
    int fd() const { return fd_.get(); }
    const std::string& real_path() const { return real_path_; }

    // Empties the open file, and deletes the rotated ones. A link, a device or a FIFO is left alone.
    Result<> clear();

    // Writes `lines` from the offset `done`, which it advances as it goes. If the file has been renamed or
    // deleted, it first opens the path again.
    Problems append(std::string_view lines, std::atomic<size_t>& done);
    Result<> follow_path();  // only that first step

private:
    bool is_rotated() const { return rotates_ && !reopening_failed_ && settings_.max_size > 0; }
    Result<> fit_and_write(std::string_view lines, std::atomic<size_t>& done, Problems& problems);
    Result<> write_and_rotate(std::string_view bytes, std::atomic<size_t>& done, Problems& problems);
    Result<std::string_view> rotate_and_fit(std::string_view lines);
    void write(std::string_view lines, std::atomic<size_t>& done, Problems& problems);
    void move_to_high_number();
    void refresh_size();
    Result<> open_path();
    Result<> reopen(const Location& location);
    Result<> rotate();

    std::string path_;
    std::string real_path_;
    FileSettings settings_;
    UniqueFd fd_;
    UniqueFd low_copy_;  // until `open` closes it
    std::optional<Kind> kind_;
    uint64_t size_ = 0;
    bool rotates_ = false;
    bool rotation_failed_ = false;
    bool reopening_failed_ = false;
    bool ends_mid_line_ = false;
};

}  // namespace supd::logs
