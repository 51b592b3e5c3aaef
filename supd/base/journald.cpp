#include "supd/base/journald.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <tuple>

#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supd::journald {

bool receives(int fd) {
    if (const char* streams = std::getenv(streams_variable)) return std::strchr(streams, '0' + fd) != nullptr;
    // A program inherits this variable even if its output has been redirected, so it names the stream.
    const char* stream = std::getenv("JOURNAL_STREAM");
    struct stat file {};
    return stream != nullptr && ::fstat(fd, &file) == 0 &&
           fmt::format("{}:{}", file.st_dev, file.st_ino) == stream;
}

std::string own_streams() {
    return std::string{receives(STDOUT_FILENO) ? "1" : ""} + (receives(STDERR_FILENO) ? "2" : "");
}

std::string_view take_priority(std::string_view& line) {
    if (line.size() < 3 || line[0] != '<' || line[1] < '0' || line[1] > '7' || line[2] != '>') return {};
    const std::string_view priority = line.substr(0, 3);
    line.remove_prefix(priority.size());
    return priority;
}

void print_error(std::string_view lines) {
    const std::string_view priority = receives(STDERR_FILENO) ? error : "";
    std::string text;
    for (const std::string_view line : split(lines, '\n')) text.append(priority).append(line).push_back('\n');
    std::ignore = write_all(STDERR_FILENO, text);
}

}  // namespace supd::journald
