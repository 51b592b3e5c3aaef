#include "supd/process/own_descriptors.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "directories.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

// Every descriptor that is open, and perhaps some that are not.
std::vector<int> candidates() {
    std::vector<int> found;
    for (const std::string& name : list_directory("/proc/self/fd"))
        found.push_back(parse_number<int>(name).value_or(-1));
    if (!found.empty()) return found;
    constexpr long max_probed = 65'536;
    found.resize(static_cast<size_t>(std::clamp(::sysconf(_SC_OPEN_MAX), 0L, max_probed)));
    std::iota(found.begin(), found.end(), 0);
    return found;
}

bool is_on_file_system(int fd) {
    struct statx status {};
    ::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status);  // which asks no file server
    return S_ISREG(status.stx_mode) || S_ISDIR(status.stx_mode);
}

}  // namespace

std::vector<int> inherited_descriptors() {
    std::vector<int> found = candidates();
    std::erase_if(found, [](int fd) { return ::fcntl(fd, F_GETFD) != 0; });
    return found;
}

std::vector<int> close_own_descriptors(std::vector<int> keep) {
    std::ranges::sort(keep);
    std::vector<int> files;
    for (const int fd : candidates()) {
        if (fd <= STDERR_FILENO || std::ranges::binary_search(keep, fd) || ::fcntl(fd, F_GETFD) != FD_CLOEXEC)
            continue;
        if (is_on_file_system(fd)) {
            files.push_back(fd);
        } else {
            ::close(fd);
        }
    }
    return files;
}

}  // namespace supd::process
