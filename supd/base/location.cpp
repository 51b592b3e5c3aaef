#include "supd/base/location.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include <array>
#include <climits>
#include <utility>
#include <vector>

#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supd {
namespace {

constexpr int most_links = 40;  // as Linux allows

bool is_trusted(uid_t user) { return user == 0 || user == ::geteuid(); }

bool others_can_write(const struct stat& directory) {
    return !is_trusted(directory.st_uid) || (directory.st_mode & (S_IWGRP | S_IWOTH)) != 0;
}

bool is_read_only(int fd) {
    struct statvfs status {};
    return ::fstatvfs(fd, &status) == 0 && (status.f_flag & ST_RDONLY) != 0;
}

// Whoever can rename entries in a directory can put any link of that directory in another's place. Nobody can
// in a volume of Kubernetes, which has mode 777 and is mounted read-only.
bool could_be_planted(const struct stat& link, const struct stat& directory, int directory_fd) {
    if (!is_trusted(link.st_uid) || !is_trusted(directory.st_uid)) return true;
    return others_can_write(directory) && (directory.st_mode & S_ISVTX) == 0 && !is_read_only(directory_fd);
}

bool is_in_proc(int fd) {
    struct statfs status {};
    return ::fstatfs(fd, &status) == 0 && status.f_type == PROC_SUPER_MAGIC;
}

// Resolves a path one component at a time, so that each link can be examined before it is followed.
class Walk {
public:
    enum class Missing : uint8_t { fail, create };

    Walk(const std::string* last_real_path, Missing missing)
        : last_real_path_(last_real_path), missing_(missing) {}

    Result<Location> follow(const std::string& path) {
        at_.real_path = ".";
        if (!path.starts_with('/')) at_.directory.reset(::open(".", O_PATH | O_CLOEXEC));
        if (auto started = prepend(path); !started) return started.error();
        while (!rest_.empty()) {
            at_.name = std::move(rest_.back());
            rest_.pop_back();
            if (auto stepped = step(); !stepped) return stepped.error();
        }
        at_.real_path = entry_path();
        if (!suspect_link_.empty() && at_.real_path != *last_real_path_) return refusal();
        return std::move(at_);
    }

private:
    std::string entry_path() const { return at_.real_path + "/" + at_.name; }
    Error cannot(std::string_view verb) const {
        const int code = errno;
        return {fmt::format("cannot {} {}: {}", verb, printable(entry_path()), std::strerror(code)), code};
    }
    Error refusal() const {
        return failure(
            "another user could have planted the symbolic link {}; remove it, or let only supd's user own it "
            "and write to its directory",
            printable(suspect_link_));
    }

    Result<> prepend(std::string_view path) {
        const std::vector<std::string_view> names = split(path, '/');
        for (auto name = names.rbegin(); name != names.rend(); ++name) {
            if (!name->empty() && *name != ".") rest_.emplace_back(*name);
        }
        if (rest_.empty()) rest_.emplace_back(".");
        if (!path.starts_with('/')) return {};
        at_.real_path.clear();
        at_.directory.reset(::open("/", O_PATH | O_CLOEXEC));
        if (!at_.directory) return errno_error("cannot open /");
        return {};
    }

    UniqueFd open_entry(int flags) const {
        return UniqueFd{::openat(at_.directory.get(), at_.name.c_str(), O_PATH | O_CLOEXEC | flags)};
    }

    Result<> step() {
        struct stat directory {};
        if (::fstat(at_.directory.get(), &directory) < 0) return cannot("examine the directory of");
        at_.others_can_write = others_can_write(directory);
        UniqueFd entry = open_entry(O_NOFOLLOW);
        if (!entry && errno == ENOENT) return rest_.empty() ? Result<>{} : make_directory();
        struct stat status {};
        if (!entry || ::fstat(entry.get(), &status) < 0) return cannot("open");
        if (S_ISLNK(status.st_mode)) {
            at_.path_is_link = at_.path_is_link || rest_.empty();
            if (!is_in_proc(entry.get()))
                return expand_link(entry, could_be_planted(status, directory, at_.directory.get()));
            at_.name_is_link = rest_.empty();
            entry = open_entry(0);
        }
        return rest_.empty() ? Result<>{} : enter(std::move(entry));
    }

    Result<> enter(UniqueFd directory) {
        if (!directory) return cannot("open");
        at_.directory = std::move(directory);
        at_.real_path = at_.name == ".." ? at_.real_path.substr(0, at_.real_path.rfind('/')) : entry_path();
        return {};
    }

    Result<> make_directory() {
        if (!suspect_link_.empty() && !last_real_path_->starts_with(entry_path() + "/")) return refusal();
        if (missing_ == Missing::fail) return cannot("open");
        if (::mkdirat(at_.directory.get(), at_.name.c_str(), 0755) < 0 && errno != EEXIST)
            return cannot("create directory");
        return enter(open_entry(O_NOFOLLOW | O_DIRECTORY));
    }

    Result<> expand_link(const UniqueFd& link, bool is_suspect) {
        if (is_suspect && last_real_path_ != nullptr) suspect_link_ = entry_path();
        std::array<char, PATH_MAX> target{};
        const ssize_t size = ::readlinkat(link.get(), "", target.data(), target.size());
        if (++links_ > most_links) errno = ELOOP;
        if (size < 0 || links_ > most_links) return cannot("follow");
        return prepend({target.data(), static_cast<size_t>(size)});
    }

    const std::string* last_real_path_;  // null if every link is followed
    Missing missing_;                    // what to do about a directory that is not there
    Location at_;                        // until the end, its `real_path` is that of the directory
    std::vector<std::string> rest_;      // the next component is last
    std::string suspect_link_;
    int links_ = 0;
};

}  // namespace

Result<Location> locate(const std::string& path) { return Walk{nullptr, Walk::Missing::fail}.follow(path); }

Result<Location> locate_safely(const std::string& path) {
    const std::string nowhere;
    return Walk{&nowhere, Walk::Missing::fail}.follow(path);
}

Result<Location> locate_again(const std::string& path, const std::string& real_path) {
    return Walk{&real_path, Walk::Missing::create}.follow(path);
}

Result<UniqueFd> open_safely(const Location& location, int flags, mode_t mode) {
    flags |= O_CLOEXEC | O_NOCTTY | O_NONBLOCK | (location.name_is_link ? 0 : O_NOFOLLOW);
    UniqueFd fd{::openat(location.directory.get(), location.name.c_str(), flags, mode)};
    struct stat status {};
    if (!fd || ::fstat(fd.get(), &status) < 0) return Error{std::strerror(errno), errno};
    if (location.others_can_write && status.st_nlink > 1 && !S_ISDIR(status.st_mode))
        return failure("it is a hard link that another user could have planted; remove it");
    return fd;
}

Result<std::string> read_file_safely(const std::string& path, size_t limit) {
    const Result<Location> location = locate_safely(path);
    const Result<UniqueFd> fd = location ? open_safely(*location, O_RDONLY) : location.error();
    if (fd) return read_open_file(fd->get(), path, limit);
    const Error& error = fd.error();
    return Error{fmt::format("cannot read {}: {}", printable(path),
                             error.code == 0 ? error.message : std::strerror(error.code)),
                 error.code};
}

}  // namespace supd
