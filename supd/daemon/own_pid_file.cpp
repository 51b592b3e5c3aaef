#include "own_pid_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "supd/base/files.hpp"
#include "supd/base/location.hpp"
#include "supd/base/text.hpp"

namespace supd::daemon {
namespace {

constexpr Duration longest_wait_for_own_pid_file = 2s;

bool holds_line(const std::string& path, const std::string& line) {
    const Result<std::string> text = read_file_safely(path, line.size());
    return text && *text == line;
}

// A file that is right already is left alone, so that nobody finds it empty during a reload or an upgrade.
Result<> write_pid_line(const std::string& path, const std::string& line) {
    if (holds_line(path, line)) return {};
    const Result<Location> location = locate_safely(path);
    const Result<UniqueFd> file =
        location ? open_safely(*location, O_WRONLY | O_CREAT, 0666) : location.error();
    if (!file) return file.error();
    // This fails for a device such as /dev/null, which needs none.
    std::ignore = ::ftruncate(file->get(), 0);
    return write_all(file->get(), line);
}

// Another supd may have written its own pid there since.
void remove_if_own(const std::string& path, const std::string& line) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && holds_line(path, line))
        ::unlink(path.c_str());
}

}  // namespace

void OwnPidFile::use(const std::string& path) {
    wanted_ = path;
    if (!call_ && !(wanted_.empty() && current_.empty())) start_call();
}

void OwnPidFile::start_call() {
    const auto work = [before = current_, path = wanted_, line = fmt::format("{}\n", pid_)]() -> Result<> {
        if (!before.empty() && before != path) remove_if_own(before, line);
        return path.empty() ? Result<>{} : write_pid_line(path, line);
    };
    current_ = wanted_;
    call_ = loop::BlockingCall::start(loop_, work, [this](const Result<>& written) {
        if (!written && !current_.empty()) {
            logs_.log(fmt::format("warning: cannot write the pid file {}: {}", printable(current_),
                                  written.error().message));
        }
        call_ = {};
        if (wanted_ != current_) start_call();
    });
}

void OwnPidFile::wait() {
    const Time deadline = loop::now() + longest_wait_for_own_pid_file;
    while (call_ && call_.wait_until(deadline)) continue;
}

}  // namespace supd::daemon
