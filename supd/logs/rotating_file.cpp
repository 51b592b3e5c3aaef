#include "supd/logs/rotating_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <utility>

#include "opening.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/base/time.hpp"
#include "supd/logs/format.hpp"

namespace supd::logs {
namespace {

constexpr int first_high_descriptor = 512;
constexpr size_t most_past_max_size = 64 * bounds::kib;  // for a verbatim file
constexpr Duration wait_for_replacement = 200ms;

bool is_file_at(const std::string& path, const struct stat& file) {
    struct stat found {};
    return ::stat(path.c_str(), &found) == 0 && found.st_dev == file.st_dev && found.st_ino == file.st_ino;
}

// logrotate creates the new file just after it has renamed the old one, and reports an error if it is there
// already. `rm -r` fails if a file appears in its directory. Renaming or deleting a file sets its ctime.
void await_replacement(const std::string& path, const struct stat& old) {
    const std::chrono::nanoseconds changed =
        std::chrono::seconds{old.st_ctim.tv_sec} + std::chrono::nanoseconds{old.st_ctim.tv_nsec};
    const Duration age = std::max<Duration>(WallTime::clock::now().time_since_epoch() - changed, 0s);
    const Time deadline = Time::clock::now() + wait_for_replacement - age;
    while (file_type_at(path) == 0 && Time::clock::now() < deadline) std::this_thread::sleep_for(5ms);
}

// Renames only the files before the first missing number, so that retrying after a failure deletes no more.
Result<> shift_old_files(const Location& location, uint32_t keep) {
    const int directory = location.directory.get();
    const auto numbered = [&](uint32_t age) {
        return age == 0 ? location.name : fmt::format("{}.{}", location.name, age);
    };
    if (keep == 0 && ::unlinkat(directory, location.name.c_str(), 0) < 0 && errno != ENOENT)
        return Error{std::strerror(errno), errno};
    uint32_t gap = 0;
    while (gap < keep && file_type_at(numbered(gap), directory) != 0) ++gap;
    for (uint32_t age = gap; age > 0; --age) {
        if (::renameat(directory, numbered(age - 1).c_str(), directory, numbered(age).c_str()) < 0)
            return Error{std::strerror(errno), errno};
    }
    return {};
}

}  // namespace

RotatingFile::RotatingFile(std::string path, EarlierFile earlier)
    : path_(std::move(path)), real_path_(std::move(earlier.real_path)), fd_(std::move(earlier.fd)) {
    move_to_high_number();
}

// A new child copies the start of supd's descriptor table, and closes the copies. Closing any copy of a file
// on NFS or FUSE waits for the server, so a hung log file with a low number would hold up every start.
void RotatingFile::move_to_high_number() {
    if (!fd_ || fd() >= first_high_descriptor) return;
    UniqueFd high{::fcntl(fd(), F_DUPFD_CLOEXEC, first_high_descriptor)};
    if (high) low_copy_ = std::exchange(fd_, std::move(high));
}

Result<> RotatingFile::open_path() {
    Result<UniqueFd> opened = copy_inherited_socket(path_);
    if (!opened) return opened.error();
    if (!*opened && real_path_.empty()) {
        opened = open_or_create(path_, settings_);
        if (!opened) return opened.error();
    } else if (!*opened) {
        const Result<Location> location = locate_again(path_, real_path_);
        opened = location ? open_at(*location, -1, settings_) : location.error();
        if (!opened)
            return {
                Error{fmt::format("cannot open log file {}: {}", printable(path_), opened.error().message),
                      opened.error().code}};
    }
    fd_ = std::move(*opened);
    move_to_high_number();
    return {};
}

Result<RotatingFile::Kind> RotatingFile::open(const FileSettings& settings) {
    settings_ = settings;
    if (kind_) return *kind_;
    if (!fd_) {
        if (auto opened = open_path(); !opened) return opened.error();
    }
    low_copy_.reset();
    const struct stat status = status_of(fd());
    const Result<Location> location = locate(path_);
    if (location && is_file_at(location->real_path, status)) real_path_ = location->real_path;
    if (real_path_.empty()) real_path_ = path_;
    size_ = static_cast<uint64_t>(status.st_size);
    // A symbolic link, such as /dev/fd/3, leads to a file that supd must not rename.
    rotates_ = S_ISREG(file_type_at(path_));
    if (S_ISCHR(status.st_mode)) {
        kind_ = ::isatty(fd()) != 0 ? Kind::pipe_or_terminal : Kind::other_device;
    } else if (S_ISSOCK(status.st_mode)) {
        kind_ = Kind::socket;
    } else {
        kind_ = S_ISFIFO(status.st_mode) ? Kind::pipe_or_terminal : Kind::on_disk;
    }
    return *kind_;
}

Result<> RotatingFile::clear() {
    if (!rotates_) return {};
    const Result<Location> location = locate_safely(path_);
    const Result<UniqueFd> file = location ? open_safely(*location, O_WRONLY) : location.error();
    if (!file) return failure("cannot clear log file {}: {}", printable(path_), file.error().message);
    if (::ftruncate(file->get(), 0) < 0) return errno_error("cannot clear log file {}", printable(path_));
    uint32_t age = 1;
    while (::unlinkat(location->directory.get(), fmt::format("{}.{}", location->name, age).c_str(), 0) == 0)
        ++age;
    return {};
}

RotatingFile::Problems RotatingFile::append(std::string_view lines, std::atomic<size_t>& done) {
    Problems problems;
    if (done == lines.size()) return problems;
    const Result<> followed = follow_path();
    if (!followed && !reopening_failed_)
        problems.warning =
            fmt::format("cannot reopen log file {}: {}", printable(path_), followed.error().message);
    reopening_failed_ = !followed;
    if (!followed && status_of(fd()).st_nlink == 0) {
        problems.lost_lines = count_lines(lines.substr(done));
        problems.cause_of_loss = "it was deleted, and cannot be reopened";
        done = lines.size();
    }
    while (done < lines.size()) {
        const std::string_view rest = lines.substr(done);
        const Result<> rotated =
            settings_.verbatim ? write_and_rotate(rest, done, problems) : fit_and_write(rest, done, problems);
        if (!rotated && !rotation_failed_)
            problems.warning = fmt::format("cannot rotate log file {}: {}; it grows past max_size",
                                           printable(path_), rotated.error().message);
        rotation_failed_ = !rotated;
    }
    return problems;
}

Result<> RotatingFile::fit_and_write(std::string_view lines, std::atomic<size_t>& done, Problems& problems) {
    const Result<std::string_view> fitting = rotate_and_fit(lines);
    write(fitting ? *fitting : lines, done, problems);
    return fitting ? Result<>{} : fitting.error();
}

// Verbatim bytes need not be lines, so what the worker has written at one time is kept together instead.
Result<> RotatingFile::write_and_rotate(std::string_view bytes, std::atomic<size_t>& done,
                                        Problems& problems) {
    const uint64_t room = settings_.max_size - std::min(size_, settings_.max_size);
    if (is_rotated() && bytes.size() > room)
        bytes = bytes.substr(0, std::max(static_cast<size_t>(room), most_past_max_size));
    write(bytes, done, problems);
    if (!is_rotated() || bytes.size() < room) return {};
    refresh_size();
    return size_ >= settings_.max_size ? rotate() : Result<>{};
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
    ends_mid_line_ = ends_mid_line_ && failed;
    if (!failed) return;
    problems.cause_of_loss = std::strerror(errno);
    problems.lost_lines += count_lines(lines);
    done += lines.size();
}

void RotatingFile::refresh_size() {
    struct stat status {};
    if (::fstat(fd(), &status) == 0) size_ = static_cast<uint64_t>(status.st_size);
}

// Returns the leading lines that fit in the current file, rotating it first if not even one fits. After an
// error the caller can still write all the lines to the old file.
Result<std::string_view> RotatingFile::rotate_and_fit(std::string_view lines) {
    const uint64_t max_size = settings_.max_size;
    if (!is_rotated()) return lines;
    if (size_ + lines.size() > max_size) refresh_size();  // it is too high after a failed write
    if (size_ > 0 && size_ + first_line(lines).size() > max_size) {
        if (auto rotated = rotate(); !rotated) return rotated.error();
    }
    std::string_view fitting = lines_within(lines, max_size - std::min(size_, max_size));
    if (fitting.empty()) fitting = first_line(lines);
    size_ += fitting.size();
    return fitting;
}

Result<> RotatingFile::rotate() {
    const Result<Location> location = locate_again(path_, real_path_);
    if (!location) return location.error();
    if (location->path_is_link) return failure("it has become a symbolic link");
    if (auto shifted = shift_old_files(*location, settings_.keep); !shifted) return shifted;
    return reopen(*location);
}

// Checking before each write costs a file that is at rest nothing, and no line goes to a file that logrotate
// may be compressing already.
Result<> RotatingFile::follow_path() {
    const struct stat current = status_of(fd());
    size_ = static_cast<uint64_t>(current.st_size);
    if (is_file_at(path_, current)) return {};
    if (!reopening_failed_) await_replacement(path_, current);
    const Result<Location> location = locate_again(path_, real_path_);
    if (!location) return location.error();
    return reopen(*location);
}

Result<> RotatingFile::reopen(const Location& location) {
    const Result<UniqueFd> fresh = open_at(location, fd(), settings_);
    if (!fresh) return fresh.error();
    const struct stat status = status_of(fresh->get());
    if (!S_ISREG(status.st_mode))
        return failure("it is no longer a regular file; remove it, or stop and start its workers");
    if (::dup3(fresh->get(), fd(), O_CLOEXEC) < 0) return Error{std::strerror(errno), errno};
    real_path_ = location.real_path;
    size_ = static_cast<uint64_t>(status.st_size);
    rotates_ = !location.path_is_link;
    ends_mid_line_ = false;
    return {};
}

}  // namespace supd::logs
