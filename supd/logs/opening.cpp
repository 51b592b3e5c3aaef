#include "opening.hpp"

#include <sys/xattr.h>

#include <array>
#include <tuple>

#include "supd/base/text.hpp"

namespace supd::logs {
namespace {

constexpr int append_flags = O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
constexpr mode_t default_mode = 0640;
constexpr mode_t private_mode = 0600;

mode_t mode_of_new_file(const FileSettings& settings) {
    return settings.owner_only ? private_mode : settings.create_mode.value_or(default_mode);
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

// Without CAP_CHOWN only the group can be kept, and only one that supd is a member of.
void copy_permissions(int from, int to) {
    const struct stat old = status_of(from);
    std::ignore = ::fchown(to, static_cast<uid_t>(-1), old.st_gid);
    ::fchmod(to, old.st_mode & 0777);
    constexpr const char* acl_name = "system.posix_acl_access";
    std::array<char, 4096> acl{};
    if (const ssize_t size = ::fgetxattr(from, acl_name, acl.data(), acl.size()); size > 0)
        ::fsetxattr(to, acl_name, acl.data(), static_cast<size_t>(size), 0);
    std::ignore = ::fchown(to, old.st_uid, static_cast<gid_t>(-1));  // last, since the others need ownership
}

bool is_own_file(int fd) {
    const struct stat status = status_of(fd);
    return S_ISREG(status.st_mode) && status.st_uid == ::geteuid();
}

}  // namespace

mode_t file_type_at(const std::string& path, int directory) {
    struct stat status {};
    return ::fstatat(directory, path.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_mode & S_IFMT
                                                                                 : 0;
}

struct stat status_of(int fd) {
    struct stat status {};
    ::fstat(fd, &status);
    return status;
}

Result<UniqueFd> open_or_create(const std::string& path, const FileSettings& settings) {
    const auto open_for = [&](int access) {
        return ::open(path.c_str(), access | O_CREAT | append_flags, mode_of_new_file(settings));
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

Result<UniqueFd> open_at(const Location& location, int old_fd, const FileSettings& settings) {
    const auto open_with = [&](int flags) {
        return open_safely(location, flags | append_flags,
                           old_fd < 0 ? mode_of_new_file(settings) : private_mode);
    };
    Result<UniqueFd> fd = open_with(O_WRONLY | O_CREAT | O_EXCL);
    if (fd && old_fd >= 0) copy_permissions(old_fd, fd->get());
    if (fd || fd.error().code != EEXIST) return fd;
    fd = open_with(O_WRONLY);
    if (!fd && fd.error().code == ENXIO) fd = open_with(O_RDWR);  // a FIFO that has no reader yet
    if (fd && settings.owner_only && (location.path_is_link || !is_own_file(fd->get())))
        return failure("it is not a plain file of supd's user, as owner_only demands; remove it");
    return fd;
}

Result<UniqueFd> copy_inherited_socket(const std::string& path) {
    const size_t name = path.rfind('/') + 1;
    const std::string directory = path.substr(0, name);
    const std::optional<int> fd = parse_number<int>(path.substr(name));
    if (!fd || (directory != "/dev/fd/" && directory != "/proc/self/fd/")) return UniqueFd{};
    // supd's own descriptors, such as that of its journal, are all closed at an exec.
    if (::fcntl(*fd, F_GETFD) != 0) {
        return failure(
            "cannot open log file {}: supd was not given descriptor {}; start it with one, as in {}>FILE",
            path, *fd, *fd);
    }
    if (!S_ISSOCK(status_of(*fd).st_mode)) return UniqueFd{};
    UniqueFd copy{::fcntl(*fd, F_DUPFD_CLOEXEC, 0)};
    if (!copy) return errno_error("cannot open log file {}", path);
    return copy;
}

}  // namespace supd::logs
