#include "supd/logs/rotating_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "supd/base/text.hpp"
#include "supd/logs/format.hpp"

namespace supd::logs {
namespace {

constexpr int first_high_descriptor = 512;

mode_t file_type_at(const std::string& path) {
    struct stat status {};
    return ::lstat(path.c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

Result<> make_directories_for(const std::string& path) {
    for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
        const std::string directory = path.substr(0, slash);
        if (file_type_at(directory) == 0 && ::mkdir(directory.c_str(), 0755) < 0 && errno != EEXIST) {
            return errno_error("cannot create directory {} for log file {}", printable(directory),
                               printable(path));
        }
    }
    return {};
}

Result<UniqueFd> open_or_create(const std::string& path) {
    const auto open_for = [&](int access) {
        return ::open(path.c_str(), access | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0640);
    };
    UniqueFd fd{open_for(O_WRONLY)};
    if (!fd && errno == ENOENT) {
        if (auto made = make_directories_for(path); !made) return made.error();
        fd.reset(open_for(O_WRONLY));
    } else if (!fd && errno == ENXIO) {
        fd.reset(open_for(O_RDWR));  // a FIFO that has no reader yet
    }
    if (!fd) return errno_error("cannot open log file {}", printable(path));
    return fd;
}

}  // namespace

RotatingFile::RotatingFile(std::string path, UniqueFd inherited)
    : path_(std::move(path)), fd_(std::move(inherited)) {
    move_to_high_number();
}

// A new child copies the start of supd's descriptor table, and closes the copies. Closing any copy of a file
// on NFS or FUSE waits for the server, so a hung log file with a low number would hold up every start.
void RotatingFile::move_to_high_number() {
    if (!fd_ || fd() >= first_high_descriptor) return;
    UniqueFd high{::fcntl(fd(), F_DUPFD_CLOEXEC, first_high_descriptor)};
    if (high) low_copy_ = std::exchange(fd_, std::move(high));
}

Result<RotatingFile::Kind> RotatingFile::open() {
    if (kind_) return *kind_;
    if (!fd_) {
        Result<UniqueFd> opened = open_or_create(path_);
        if (!opened) return opened.error();
        fd_ = std::move(*opened);
        move_to_high_number();
    }
    low_copy_.reset();
    struct stat status {};
    ::fstat(fd(), &status);
    size_ = static_cast<uint64_t>(status.st_size);
    // A symbolic link, such as /dev/fd/3, leads to a file that supd must not rename.
    rotates_ = S_ISREG(file_type_at(path_));
    if (S_ISCHR(status.st_mode)) {
        kind_ = ::isatty(fd()) != 0 ? Kind::pipe_or_terminal : Kind::other_device;
    } else {
        kind_ = S_ISFIFO(status.st_mode) ? Kind::pipe_or_terminal : Kind::on_disk;
    }
    return *kind_;
}

RotatingFile::Problems RotatingFile::append(std::string_view lines, std::atomic<size_t>& done,
                                            Rotation rotation) {
    Problems problems;
    while (done < lines.size()) {
        const std::string_view rest = lines.substr(done);
        const Result<std::string_view> fitting = rotate_and_fit(rest, rotation);
        if (!fitting && !rotation_failed_) problems.rotation_error = fitting.error();
        rotation_failed_ = !fitting;
        write(fitting ? *fitting : rest, done, problems);
    }
    return problems;
}

void RotatingFile::write(std::string_view lines, std::atomic<size_t>& done, Problems& problems) {
    // A full disk may have cut the last line short, and the next must not be joined to it.
    bool failed = ends_mid_line_ && ::write(fd(), "\n", 1) != 1;
    ends_mid_line_ = failed;
    while (!failed && !lines.empty()) {
        const ssize_t count = ::write(fd(), lines.data(), lines.size());
        if (count == 0) errno = EIO;
        if (count <= 0) {
            failed = errno != EINTR;
            continue;
        }
        ends_mid_line_ = lines[static_cast<size_t>(count) - 1] != '\n';
        lines.remove_prefix(static_cast<size_t>(count));
        done += static_cast<size_t>(count);
    }
    if (!failed) return;
    problems.write_errno = errno;
    problems.lost_lines += count_lines(lines);
    done += lines.size();
}

void RotatingFile::refresh_size() {
    struct stat status {};
    if (::fstat(fd(), &status) == 0) size_ = static_cast<uint64_t>(status.st_size);
}

// Returns the leading lines that fit in the current file, rotating it first if not even one fits. After an
// error the caller can still write all the lines to the old file.
Result<std::string_view> RotatingFile::rotate_and_fit(std::string_view lines, Rotation rotation) {
    const uint64_t max_size = rotation.max_size;
    if (!rotates_ || max_size == 0) return lines;
    // `size_` is too high after a failed write, or if another process has truncated the file.
    if (size_ + lines.size() > max_size) refresh_size();
    if (size_ > 0 && size_ + first_line(lines).size() > max_size) {
        if (auto rotated = rotate(rotation.keep); !rotated) return rotated.error();
    }
    std::string_view fitting = lines_within(lines, max_size - std::min(size_, max_size));
    if (fitting.empty()) fitting = first_line(lines);
    size_ += fitting.size();
    return fitting;
}

// Renames only the files before the first missing number, so that retrying after a failure deletes no more.
Result<> RotatingFile::shift_old_files(uint32_t keep) const {
    const auto numbered = [&](uint32_t age) { return age == 0 ? path_ : fmt::format("{}.{}", path_, age); };
    const auto rotation_error = [&] { return errno_error("cannot rotate log file {}", printable(path_)); };
    if (keep == 0 && ::unlink(path_.c_str()) < 0 && errno != ENOENT) return rotation_error();
    uint32_t gap = 0;
    while (gap < keep && file_type_at(numbered(gap)) != 0) ++gap;
    for (uint32_t age = gap; age > 0; --age) {
        if (::rename(numbered(age - 1).c_str(), numbered(age).c_str()) < 0) return rotation_error();
    }
    return {};
}

Result<> RotatingFile::rotate(uint32_t keep) {
    if (auto shifted = shift_old_files(keep); !shifted) return shifted;
    const auto fresh = open_or_create(path_);
    if (!fresh) return fresh.error();
    if (::dup3(fresh->get(), fd(), O_CLOEXEC) < 0) return errno_error("cannot reopen {}", printable(path_));
    refresh_size();
    return {};
}

}  // namespace supd::logs
