#include "supd/process/worker_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "supd/base/location.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

constexpr mode_t default_directory_mode = 0755;
constexpr mode_t default_log_mode = 0640;

struct Permissions {
    std::optional<mode_t> mode;
    std::optional<Identity> owner;
    bool sets_group = false;  // even if the file has the right user already

    bool changes_mode(const struct stat& file) const { return mode && (file.st_mode & ALLPERMS) != *mode; }
    bool changes_owner(const struct stat& file) const {
        return owner && (file.st_uid != owner->uid || (sets_group && file.st_gid != owner->gid));
    }
};

bool names_group(std::string_view account) { return account.find(':') != std::string_view::npos; }

Error cannot(std::string_view action, const std::string& path, const Error& cause) {
    return {fmt::format("cannot {} {}: {}", action, printable(path), cause.message), cause.code};
}

Error last_error() { return {std::strerror(errno), errno}; }

bool status_at(const Location& location, struct stat& status) {
    return ::fstatat(location.directory.get(), location.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
}

// The mode comes first, since only root can change that of another user's file.
Result<> apply(const Permissions& wanted, int fd) {
    struct stat status {};
    if (::fstat(fd, &status) < 0) return last_error();
    if (wanted.mode && wanted.changes_mode(status) && ::fchmod(fd, *wanted.mode) < 0)
        return errno_error("its mode cannot be set to {:o}", *wanted.mode);
    if (!wanted.owner || !wanted.changes_owner(status) ||
        ::fchown(fd, wanted.owner->uid, wanted.owner->gid) == 0)
        return {};
    Error error =
        errno_error("it cannot be given to uid {} and gid {}", wanted.owner->uid, wanted.owner->gid);
    if (error.code == EPERM && ::geteuid() != 0) error.message += "; only a supd that runs as root can";
    return error;
}

// As /tmp is. Giving it to one user would let that user replace the files of all the others.
bool is_shared(const struct stat& directory) {
    return directory.st_uid == 0 && (directory.st_mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH);
}

Result<> make_owned_directory(const std::string& path, Permissions wanted);

// Makes the missing directories above `path`. They are supd's own, and any user can pass through them.
Result<Location> locate_with_parents(const std::string& path) {
    Result<Location> location = locate_safely(path);
    const size_t slash = path.rfind('/');
    if (location || location.error().code != ENOENT || slash == 0 || slash == std::string::npos)
        return location;
    if (const Result<> made = make_owned_directory(path.substr(0, slash), {}); !made) return made.error();
    return locate_safely(path);
}

Result<> make_owned_directory(const std::string& path, Permissions wanted) {
    const Result<Location> location = locate_with_parents(path);
    if (!location) return location.error();
    const mode_t mode = wanted.mode.value_or(default_directory_mode);
    const bool is_new = ::mkdirat(location->directory.get(), location->name.c_str(), mode) == 0;
    const Error not_made = last_error();
    struct stat status {};
    if (!status_at(*location, status)) return is_new ? last_error() : not_made;
    if (!S_ISDIR(status.st_mode)) return failure("it is a file, and not a directory; move it away");
    if (!wanted.mode && is_shared(status)) return {};
    // supd's umask does not count, but the parent's setgid bit does.
    if (is_new && !wanted.mode) wanted.mode = mode | (status.st_mode & S_ISGID);
    if (!wanted.changes_mode(status) && !wanted.changes_owner(status)) return {};
    const Result<UniqueFd> directory = open_safely(*location, O_RDONLY | O_DIRECTORY);
    return directory ? apply(wanted, directory->get()) : directory.error();
}

Result<> make_owned_file(const spec::Output& file) {
    Permissions wanted{.mode = file.mode, .sets_group = names_group(file.owner)};
    if (!file.owner.empty()) {
        const Result<Account> account = find_account(file.owner);
        if (!account) return account.error();
        wanted.owner = account->identity;
    }
    const Result<Location> location = locate_with_parents(file.path);
    if (!location) return location.error();
    if (struct stat status{}; status_at(*location, status) && !S_ISREG(status.st_mode)) return {};
    const Result<UniqueFd> opened =
        open_safely(*location, O_WRONLY | O_APPEND | O_CREAT,
                    file.mode.value_or(file.create_mode.value_or(default_log_mode)));
    return opened ? apply(wanted, opened->get()) : opened.error();
}

}  // namespace

Result<> make_directories(const spec::ExecContext& exec_context, std::string_view instance,
                          const std::optional<Identity>& identity) {
    Permissions wanted{.sets_group = names_group(exec_context.user)};
    if (!exec_context.user.empty()) wanted.owner = identity.value_or(Identity{::geteuid(), ::getegid()});
    for (const spec::Directory& directory : exec_context.directories) {
        const std::string path = spec::for_instance(directory.path, instance);
        wanted.mode = directory.mode;
        if (const Result<> made = make_owned_directory(path, wanted); !made)
            return cannot("make the directory", path, made.error());
    }
    return {};
}

Result<> set_log_permissions(const spec::Output& file) {
    const Result<> made = make_owned_file(file);
    return made ? made : cannot("open log file", file.path, made.error());
}

}  // namespace supd::process
