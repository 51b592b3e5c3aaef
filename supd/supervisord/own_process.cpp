#include "own_process.hpp"

#include <grp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "supd/base/text.hpp"

namespace supd::supervisord {
namespace {

Result<> become(const process::Identity& user, const std::string& name) {
    if (user.uid == ::getuid()) return {};
    if (::getuid() != 0) {
        return failure("Can't drop privilege as nonroot user; run this as root or as {}, or leave out `user`",
                       printable(name));
    }
    if (::setgroups(user.groups.size(), user.groups.data()) < 0 || ::setgid(user.gid) < 0 ||
        ::setuid(user.uid) < 0)
        return errno_error("cannot become the user {}", printable(name));
    return {};
}

// glibc has an enum for a resource, and musl an int.
Result<> raise_limit(decltype(RLIMIT_NOFILE) resource, rlim_t least, std::string_view key,
                     std::string_view things) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) == 0 && limit.rlim_cur >= least) return {};
    const rlimit raised{least, std::max(limit.rlim_max, least)};
    if (::setrlimit(resource, &raised) == 0) return {};
    return failure(
        "{0} is {1}, but the limit on {2} cannot be raised above {3}; raise the hard limit, or lower {0}",
        key, least, things, limit.rlim_max);
}

}  // namespace

Result<> set_up_process(const importer::ProcessSettings& settings,
                        const std::optional<process::Identity>& user,
                        const std::optional<spec::Output>& log) {
    Result<> step = user ? become(*user, settings.user) : Result<>{};
    if (step) step = raise_limit(RLIMIT_NOFILE, settings.minfds, "minfds", "open files");
    if (step) step = raise_limit(RLIMIT_NPROC, settings.minprocs, "minprocs", "processes");
    if (!step || settings.nodaemon) return step;
    // supervisord makes its log before it takes the umask. If this fails, the first line written says why.
    if (log) std::ignore = ::mknod(log->path.c_str(), S_IFREG | 0666, 0);
    ::umask(settings.umask);
    if (!settings.directory.empty() && ::chdir(settings.directory.c_str()) < 0)
        return errno_error("cannot enter the directory {}", printable(settings.directory));
    return {};
}

}  // namespace supd::supervisord
