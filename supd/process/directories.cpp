#include "directories.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <memory>

#include "proc.hpp"
#include "supd/base/result.hpp"
#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::process {
namespace {

struct CloseDirectory {
    void operator()(DIR* directory) const { ::closedir(directory); }
};
using OpenDirectory = std::unique_ptr<DIR, CloseDirectory>;

std::vector<std::string> read_names(const OpenDirectory& directory) {
    std::vector<std::string> names;
    while (const dirent* entry = directory ? ::readdir(directory.get()) : nullptr) {
        const std::string_view name = entry->d_name;
        if (name != "." && name != "..") names.emplace_back(name);
    }
    return names;
}

void remove_entry(int parent, const char* name, dev_t device, int depth) {
    constexpr int max_depth = 256;
    if (::unlinkat(parent, name, 0) == 0 || ::unlinkat(parent, name, AT_REMOVEDIR) == 0) return;
    UniqueFd fd{::openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    struct stat status {};
    if (!fd || ::fstat(fd.get(), &status) < 0 || status.st_dev != device || depth == max_depth) return;
    if ((status.st_mode & S_IWUSR) == 0) ::fchmod(fd.get(), S_IRWXU);
    const OpenDirectory directory{::fdopendir(fd.get())};
    if (!directory) return;
    const int inside = fd.release();
    for (const std::string& entry : read_names(directory))
        remove_entry(inside, entry.c_str(), device, depth + 1);
    ::unlinkat(parent, name, AT_REMOVEDIR);
}

std::string daemon_directory_prefix(std::string_view kind, const DaemonId& daemon_id) {
    return fmt::format("{}-{:05x}-", kind, daemon_id.socket_hash);
}

bool has_exited(pid_t pid) {
    if (::kill(pid, 0) < 0 && errno == ESRCH) return true;
    const std::optional<Process> process = proc_is_ours() ? find_process(pid) : std::nullopt;
    return process && process->dead;
}

}  // namespace

std::vector<std::string> list_directory(const std::string& directory) {
    return read_names(OpenDirectory{::opendir(directory.c_str())});
}

bool is_own_directory(const std::string& path) {
    struct stat status {};
    return ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == ::geteuid();
}

void remove_tree(const std::string& path) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) == 0) remove_entry(AT_FDCWD, path.c_str(), status.st_dev, 0);
}

std::string daemon_directory(const std::string& parent, std::string_view kind, const DaemonId& daemon_id) {
    return fmt::format("{}/{}{}", parent, daemon_directory_prefix(kind, daemon_id), daemon_id.pid);
}

std::vector<std::string> stale_directories(const std::string& parent, std::string_view kind,
                                           const DaemonId& daemon_id) {
    const std::string prefix = daemon_directory_prefix(kind, daemon_id);
    std::vector<std::string> stale;
    for (const std::string& name : list_directory(parent)) {
        if (!name.starts_with(prefix)) continue;
        const pid_t pid = parse_number<pid_t>(name.substr(prefix.size())).value_or(0);
        if (pid <= 0 || (pid != daemon_id.pid && !has_exited(pid))) continue;
        std::string path = fmt::format("{}/{}", parent, name);
        if (is_own_directory(path)) stale.push_back(std::move(path));
    }
    return stale;
}

}  // namespace supd::process
