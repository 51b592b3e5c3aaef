#include "history_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "supd/base/files.hpp"
#include "supd/base/location.hpp"
#include "supd/base/text.hpp"
#include "supd/report/history_lines.hpp"

namespace supd::daemon {
namespace {

using Written = HistoryFile::Written;

constexpr size_t least_growth_bytes = 256 * bounds::kib;
constexpr size_t most_unwritten_bytes = bounds::mib;
constexpr size_t most_read_bytes = 128 * bounds::mib;
constexpr size_t header_bytes = 64;
constexpr Duration longest_wait_for_history = 2s;
constexpr Duration time_between_history_tries = 1s;

constexpr int open_flags = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;

// Empty if there is no file. It fails for any file that supd must not replace.
Result<std::string> read_history(const Location& at, size_t limit) {
    struct stat status {};
    if (::fstatat(at.directory.get(), at.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return std::string{};
    if (!S_ISREG(status.st_mode)) return failure("it is not a regular file; choose another path");
    const Result<UniqueFd> file = open_safely(at, O_RDONLY | open_flags);
    if (!file) return file.error();
    std::string text;
    for (const size_t size : {header_bytes, limit}) {
        text.resize(std::min(static_cast<size_t>(status.st_size), size));
        const ssize_t count = ::pread(file->get(), text.data(), text.size(), 0);
        if (count < 0) return errno_error("cannot read it");
        text.resize(static_cast<size_t>(count));
        if (const Result<> known = report::check_history_start(text.substr(0, header_bytes)); !known)
            return failure("{}, so it is left alone; move it away, or choose another path",
                           known.error().message);
    }
    return text;
}

Result<report::History> load(const std::string& path) {
    const Result<Location> at = locate_again(path, "");
    const Result<std::string> text = at ? read_history(*at, most_read_bytes) : at.error();
    if (!text) return text.error();
    return report::parse_history(*text);
}

Result<Written> replace(const std::string& path, const report::History& history) {
    const Result<Location> at = locate_again(path, "");
    if (!at) return at.error();
    if (const Result<std::string> old = read_history(*at, header_bytes); !old) return old.error();
    const int directory = at->directory.get();
    const std::string name = fmt::format(".{}.supd-new", at->name);
    ::unlinkat(directory, name.c_str(), 0);
    const UniqueFd file{::openat(directory, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | open_flags, 0600)};
    if (!file) return errno_error("cannot create a file in its directory");
    ::fchmod(file.get(), 0600);  // whatever the umask
    const std::string text = report::history_text(history);
    struct stat status {};
    if (write_all(file.get(), text) && ::fsync(file.get()) == 0 && ::fstat(file.get(), &status) == 0 &&
        ::renameat(directory, name.c_str(), directory, at->name.c_str()) == 0)
        return Written{status.st_dev, status.st_ino, text.size()};
    Error error = errno_error("cannot write it");
    ::unlinkat(directory, name.c_str(), 0);
    return error;
}

// It gives no reason for a failure, since `replace` is tried next.
Result<Written> extend(const std::string& path, Written written, std::string_view lines) {
    const Result<Location> at = locate_again(path, "");
    const UniqueFd file{at ? ::openat(at->directory.get(), at->name.c_str(), O_WRONLY | O_APPEND | open_flags)
                           : -1};
    struct stat status {};
    if (!file || ::fstat(file.get(), &status) < 0 || status.st_dev != written.device ||
        status.st_ino != written.inode || static_cast<size_t>(status.st_size) != written.size ||
        (status.st_mode & (S_IRWXG | S_IRWXO)) != 0 ||
        (at->others_can_write && status.st_uid != ::geteuid()) || !write_all(file.get(), lines))
        return Error{};
    written.size += lines.size();
    return written;
}

}  // namespace

HistoryFile::HistoryFile(loop::Loop& loop, logs::Logs& logs, const report::History& history, Loaded loaded)
    : loop_(loop), logs_(logs), history_(history), loaded_(std::move(loaded)), next_step_(loop, [this] {
          next_step();
      }) {}

void HistoryFile::use(const std::string& path) {
    if (path == path_) return;
    path_ = path;
    call_ = {};
    written_.reset();
    is_calling_ = has_warned_ = false;
    is_out_of_date_ = !path.empty();
    next_step();
}

void HistoryFile::record(report::WallTime time, const report::Event& event) {
    if (!path_.empty() && !event.routine) append(report::event_line(time, event));
}

void HistoryFile::record_crash(const report::Crash& crash) {
    if (!path_.empty()) append(report::crash_line(crash));
}

void HistoryFile::forget_crash(const std::string& worker) {
    if (!path_.empty()) append(report::forget_line(worker));
}

void HistoryFile::append(const std::string& line) {
    is_out_of_date_ = true;
    if (unwritten_.size() < most_unwritten_bytes) unwritten_ += line;
    if (!next_step_.is_running()) next_step_.start(has_warned_ ? time_between_history_tries : 0s);
}

void HistoryFile::next_step() {
    if (is_calling_ || !is_out_of_date_) return;
    is_calling_ = true;
    history_.has_earlier ? write() : read();
}

// Nothing is written until the file has been read, or what it holds would be lost.
void HistoryFile::read() {
    call_ = loop::BlockingCall::start(
        loop_, [path = path_] { return load(path); },
        [this](Result<report::History> earlier) {
            is_calling_ = false;
            if (!earlier) return failed(earlier.error());
            loaded_(std::move(*earlier));
            next_step_.start(0s);
        });
}

void HistoryFile::write() {
    is_out_of_date_ = false;
    std::string lines = std::exchange(unwritten_, {});
    const bool replaces =
        !written_ || lines.size() >= most_unwritten_bytes || written_->size + lines.size() > replace_at_size_;
    const auto done = [this, replaces](const Result<Written>& written) {
        is_calling_ = false;
        written_ = written ? std::optional{*written} : std::nullopt;
        if (!written && replaces) return failed(written.error());
        if (replaces) replace_at_size_ = written->size + std::max(written->size, least_growth_bytes);
        has_warned_ = false;
        is_out_of_date_ |= !written;
        next_step();
    };
    if (replaces) {
        call_ = loop::BlockingCall::start(
            loop_, [path = path_, history = history_] { return replace(path, history); }, done);
    } else {
        call_ = loop::BlockingCall::start(
            loop_,
            [path = path_, written = *written_, lines = std::move(lines)] {
                return extend(path, written, lines);
            },
            done);
    }
}

// The next event brings the next try, so that an idle supd is not woken.
void HistoryFile::failed(const Error& error) {
    is_out_of_date_ = true;
    if (error.is_shortage()) return next_step_.start(time_between_history_tries);
    if (std::exchange(has_warned_, true)) return;
    logs_.log(fmt::format("warning: cannot keep the history in {}: {}", path_, error.message));
}

void HistoryFile::wait_until_read() {
    if (is_calling_) call_.wait_until(loop::now() + longest_wait_for_history);
}

void HistoryFile::finish() {
    const Time deadline = loop::now() + longest_wait_for_history;
    // The call that is under way may be a read, or a write that fails, so there can be two more.
    for (int tries = 0; tries < 3; ++tries) {
        next_step();
        while (is_calling_) {
            if (!call_.wait_until(deadline)) return failed(failure("its file system did not answer in time"));
        }
    }
}

}  // namespace supd::daemon
