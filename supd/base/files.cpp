#include "supd/base/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd {

Result<std::string> read_file(const std::string& path, size_t limit, Pipes pipes) {
    const UniqueFd fd{
        ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | (pipes == Pipes::refused ? O_NONBLOCK : 0))};
    if (!fd) return errno_error("cannot read {}", printable(path));
    return read_open_file(fd.get(), path, limit, pipes);
}

Result<std::string> read_open_file(int fd, const std::string& path, size_t limit, Pipes pipes) {
    struct stat status {};
    if (::fstat(fd, &status) < 0) return errno_error("cannot read {}", printable(path));
    if (pipes == Pipes::refused && S_ISFIFO(status.st_mode)) {
        return failure("cannot read {}: it is a pipe; use a regular file", printable(path));
    }
    // The size is only a first guess: pipes and files in /proc report 0.
    std::string text(std::min(static_cast<size_t>(status.st_size), limit) + 512, '\0');
    for (size_t filled = 0; filled <= limit;) {
        if (filled == text.size()) text.resize(std::min(2 * filled, limit + 1));
        const ssize_t count = ::read(fd, text.data() + filled, text.size() - filled);
        if (count < 0) return errno_error("cannot read {}", printable(path));
        if (count == 0) {
            text.resize(filled);
            return text;
        }
        filled += static_cast<size_t>(count);
    }
    return Error{
        fmt::format("cannot read {}: it is larger than the limit of {} bytes", printable(path), limit),
        EFBIG};
}

Result<> write_all(int fd, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = ::write(fd, bytes.data(), bytes.size());
        if (count < 0 && errno != EINTR) return errno_error("cannot write");
        if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
    }
    return {};
}

}  // namespace supd
