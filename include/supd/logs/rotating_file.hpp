#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::logs {

// An open log file and its rotation. The descriptor keeps its number when the file is rotated.
class RotatingFile {
public:
    // Creates the file and its directories as needed.
    static Result<UniqueFd> open(const std::string& path);

    RotatingFile(std::string path, UniqueFd fd);

    // Returns the leading lines that fit in the current file, rotating it first if not even one fits. After
    // an error the caller can still write all the lines to the old file.
    Result<std::string_view> rotate_and_fit(std::string_view lines);

    int fd() const { return fd_.get(); }

    uint64_t max_size = 0;  // 0 never rotates
    uint32_t keep = 0;

private:
    void refresh_size();
    Result<> shift_old_files() const;
    Result<> rotate();

    std::string path_;
    UniqueFd fd_;
    uint64_t size_ = 0;
    bool rotates_ = false;
};

}  // namespace supd::logs
