#include "pid_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <ctime>

#include "supd/base/location.hpp"
#include "supd/base/text.hpp"
#include "supd/base/time.hpp"

namespace supd::daemon {
namespace {

// That of the coarsest file systems.
constexpr Duration resolution_of_file_times = 2s;

Duration duration_of(const timespec& time) {
    return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
}

}  // namespace

bool PidFile::is_older_than(uint64_t start_time) const {
    timespec since_boot{};
    ::clock_gettime(CLOCK_BOOTTIME, &since_boot);
    const Duration tick = Duration{1s} / ::sysconf(_SC_CLK_TCK);
    const Duration age_of_process = duration_of(since_boot) - tick * static_cast<int64_t>(start_time);
    return written < std::chrono::system_clock::now() - age_of_process - resolution_of_file_times;
}

Result<PidFile> read_pid_file(const std::string& path) {
    const std::string name = "its pid_file " + printable(path);
    const Result<Location> place = locate_safely(path);
    const Result<UniqueFd> file = place ? open_safely(*place, O_RDONLY) : place.error();
    if (!file && file.error().code == ENOENT) return failure("{} does not exist", name);
    if (!file) return failure("cannot read {}: {}", name, file.error().message);
    struct stat status {};
    if (::fstat(file->get(), &status) < 0 || !S_ISREG(status.st_mode))
        return failure("{} is not a regular file", name);
    std::array<char, 64> start{};
    const ssize_t count = ::read(file->get(), start.data(), start.size());
    if (count < 0) return errno_error("cannot read {}", name);
    // PostgreSQL's has further lines.
    const std::string_view text{start.data(), static_cast<size_t>(count)};
    const std::string_view line = text.substr(0, text.find('\n'));
    const pid_t pid = parse_number<pid_t>(trim(line)).value_or(0);
    // A line that fills the buffer may have been cut in the middle of its number.
    if (pid <= 0 || line.size() == start.size()) return failure("{} has no pid on its first line", name);
    return PidFile{pid, std::chrono::system_clock::time_point{duration_of(status.st_mtim)}};
}

}  // namespace supd::daemon
