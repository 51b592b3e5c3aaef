#include "cgroups.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <thread>

#include "directories.hpp"
#include "proc.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "supd/base/time.hpp"

namespace supd::process {
namespace {

constexpr std::string_view cgroup_prefix = "supd";
constexpr mode_t cgroup_mode = 0755;

// The path from the root of our cgroup namespace; empty if the process has no cgroup v2.
std::string cgroup_of(pid_t pid) {
    const std::string text = read_proc(pid, "cgroup");
    for (const std::string_view line : split(text, '\n')) {
        if (line.starts_with("0::")) return std::string{line.substr(3)};
    }
    return {};
}

std::optional<std::string> cgroup_mount() {
    for (const char* mount : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
        struct statfs system {};
        if (::statfs(mount, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC) return mount;
    }
    return std::nullopt;
}

bool is_delegated(const std::string& directory, bool is_namespace_root) {
    // The host's root cgroup is the only one without a cgroup.type file, and is never delegated.
    if (::access((directory + "/cgroup.type").c_str(), F_OK) < 0) return false;
    for (const char* attribute : {"trusted.delegate", "user.delegate"}) {
        char value = 0;
        if (::getxattr(directory.c_str(), attribute, &value, 1) == 1 && value == '1') return true;
    }
    struct stat status {};
    return is_namespace_root ||
           (::stat(directory.c_str(), &status) == 0 && status.st_uid != 0 && status.st_uid == ::geteuid());
}

// If the mount was made outside our cgroup namespace, our path leads to the wrong cgroup in it.
bool contains_this_process(const std::string& directory) {
    const Result<std::string> members = read_file(directory + "/cgroup.procs", 16 << 20);
    return members && ('\n' + *members).find(fmt::format("\n{}\n", ::getpid())) != std::string::npos;
}

Result<std::string> delegated_cgroup() {
    const std::optional<std::string> mount = cgroup_mount();
    if (!mount) return failure("cgroup v2 is not mounted at /sys/fs/cgroup");
    const std::string path = proc_is_ours() ? cgroup_of(::getpid()) : "";
    if (path.empty()) return failure("/proc does not show which cgroup supd is in");
    const std::string directory = path == "/" ? *mount : *mount + path;
    if (!is_delegated(directory, path == "/") || !contains_this_process(directory)) {
        return failure("the cgroup {} has not been delegated to supd", printable(directory));
    }
    if (::access((directory + "/cgroup.procs").c_str(), W_OK) < 0) {
        return errno_error("cannot write to the cgroup {}", printable(directory));
    }
    return directory;
}

// cgroup.kill needs Linux 5.14. It is atomic, so no process escapes by forking.
bool kill_cgroup(const std::string& directory) {
    const UniqueFd fd{::open((directory + "/cgroup.kill").c_str(), O_WRONLY | O_CLOEXEC)};
    return fd && ::write(fd.get(), "1", 1) == 1;
}

// rmdir removes a cgroup together with its files, which cannot be unlinked.
bool remove_cgroup(const std::string& directory) {
    if (::rmdir(directory.c_str()) == 0 || errno != EBUSY) return true;
    for (const std::string& name : list_directory(directory))
        remove_cgroup(fmt::format("{}/{}", directory, name));
    return ::rmdir(directory.c_str()) == 0;
}

void destroy_cgroup(const std::string& directory) {
    if (remove_cgroup(directory) || !kill_cgroup(directory)) return;
    constexpr int tries = 100;
    for (int done = 0; done < tries && !remove_cgroup(directory); ++done) std::this_thread::sleep_for(5ms);
}

}  // namespace

std::optional<size_t> cgroup_process_limit() {
    const Result<std::string> text =
        read_file(fmt::format("/sys/fs/cgroup{}/pids.max", cgroup_of(::getpid())), 32);
    return text ? parse_number<size_t>(trim(*text)) : std::nullopt;
}

Result<std::unique_ptr<Cgroups>> Cgroups::create(const DaemonId& daemon_id) {
    const Result<std::string> own = delegated_cgroup();
    if (!own) return own.error();
    // With no socket, a directory that looks stale may belong to a living supd in another PID namespace.
    if (daemon_id.socket_hash != 0) {
        for (const std::string& stale : stale_directories(*own, cgroup_prefix, daemon_id))
            destroy_cgroup(stale);
    }
    std::string directory = daemon_directory(*own, cgroup_prefix, daemon_id);
    if (::mkdir(directory.c_str(), cgroup_mode) < 0) {
        return errno_error("cannot make the cgroup {}", printable(directory));
    }
    return std::make_unique<Cgroups>(std::move(directory));
}

Cgroups::~Cgroups() { destroy_cgroup(directory_); }

Result<UniqueFd> Cgroups::open_procs_file(Slot slot) const {
    const std::string group = fmt::format("{}/{}", directory_, slot);
    const std::string procs = group + "/cgroup.procs";
    UniqueFd fd{::open(procs.c_str(), O_WRONLY | O_CLOEXEC)};
    if (!fd && errno == ENOENT && ::mkdir(group.c_str(), cgroup_mode) == 0) {
        fd.reset(::open(procs.c_str(), O_WRONLY | O_CLOEXEC));
    }
    if (!fd) return errno_error("cannot make the cgroup {}", printable(group));
    return fd;
}

std::optional<Slot> Cgroups::slot_of(pid_t pid) const {
    const std::string path = cgroup_of(pid);
    const std::string own_component = directory_.substr(directory_.rfind('/')) + '/';
    const size_t found = path.find(own_component);
    if (found == std::string::npos) return std::nullopt;
    const std::string_view below = std::string_view{path}.substr(found + own_component.size());
    return parse_number<Slot>(below.substr(0, below.find('/')));
}

void Cgroups::kill(Slot slot) const { kill_cgroup(fmt::format("{}/{}", directory_, slot)); }

}  // namespace supd::process
