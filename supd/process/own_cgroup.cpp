#include "own_cgroup.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <algorithm>

#include "proc.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::process {
namespace {

// It has no pid in its name, so that a supd that is started in an earlier one's leaf knows it for one.
constexpr std::string_view leaf_name = "/supd.leaf";

Result<std::string> cgroup_mount() {
    for (const char* mount : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
        struct statfs system {};
        if (::statfs(mount, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC) return std::string{mount};
    }
    return failure("cgroup v2 is not mounted at /sys/fs/cgroup");
}

// Whether systemd or a container's runtime has said that it leaves the inside of the cgroup alone.
bool is_marked_as_delegated(const std::string& directory) {
    for (const char* attribute : {"trusted.delegate", "user.delegate"}) {
        char value = 0;
        if (::getxattr(directory.c_str(), attribute, &value, 1) == 1 && value == '1') return true;
    }
    const Result<std::string> namespace_root = cgroup_mount();
    return namespace_root && *namespace_root == directory;
}

bool is_delegated(const std::string& directory) {
    // The host's root cgroup is the only one without a cgroup.type file, and is never delegated.
    if (::access((directory + "/cgroup.type").c_str(), F_OK) < 0) return false;
    struct stat status {};
    return is_marked_as_delegated(directory) ||
           (::stat(directory.c_str(), &status) == 0 && status.st_uid != 0 && status.st_uid == ::geteuid());
}

Error not_delegated(const std::string& directory) {
    return failure("the cgroup {} has not been delegated to supd", printable(directory));
}

bool lists(const std::string& directory, std::string_view file, char separator, std::string_view item) {
    const std::string text = read_cgroup_file(directory, file);
    return std::ranges::count(split(text, separator), item) > 0;
}

// If the mount was made outside our cgroup namespace, our path leads to the wrong cgroup in it.
bool contains_this_process(const std::string& directory) {
    return lists(directory, "cgroup.procs", '\n', std::to_string(::getpid()));
}

Result<> check_has(const std::string& directory, Controller controller) {
    if (lists(directory, "cgroup.controllers", ' ', name_of(controller))) return {};
    return failure("the cgroup {} has no {} controller", printable(directory), name_of(controller));
}

// One that cannot be moved has exited, or else makes the caller's next step fail.
void move_processes(const std::string& from, const std::string& to) {
    const std::string pids = read_cgroup_file(from, "cgroup.procs");
    for (const std::string_view pid : split(pids, '\n'))
        std::ignore = write_cgroup_file(to, "cgroup.procs", pid);
}

// A process can fork, or come in by `docker exec`, while the others are being moved.
constexpr int tries_to_empty_cgroup = 10;

}  // namespace

std::string cgroup_of(pid_t pid, std::string_view controller) {
    const std::string text = read_proc(pid, "cgroup");
    const std::string label = fmt::format(":{}:", controller);
    for (const std::string_view line : split(text, '\n')) {
        const std::string_view rest = line.substr(std::min(line.find(':'), line.size()));
        if (rest.starts_with(label)) return std::string{rest.substr(label.size())};
    }
    return {};
}

std::string own_cgroup_path() {
    std::string path = cgroup_of(::getpid());
    if (path.ends_with(leaf_name)) path.resize(std::max<size_t>(path.size() - leaf_name.size(), 1));
    return path;
}

std::string read_cgroup_file(const std::string& directory, std::string_view name) {
    const Result<std::string> text = read_file(fmt::format("{}/{}", directory, name), 16 * bounds::mib);
    return text ? std::string{trim(*text)} : std::string{};
}

Result<> write_cgroup_file(const std::string& directory, std::string_view name, std::string_view text) {
    const std::string path = fmt::format("{}/{}", directory, name);
    const UniqueFd file{::open(path.c_str(), O_WRONLY | O_CLOEXEC)};
    if (file && ::write(file.get(), text.data(), text.size()) >= 0) return {};
    return errno_error("cannot write {} to {}", text, printable(path));
}

uint64_t counter_in(std::string_view text, std::string_view name) {
    for (const std::string_view line : split(text, '\n')) {
        if (line.substr(0, line.find(' ')) == name)
            return parse_number<uint64_t>(trim(line.substr(name.size()))).value_or(0);
    }
    return 0;
}

Result<std::string> delegated_cgroup() {
    const Result<std::string> mount = cgroup_mount();
    if (!mount) return mount.error();
    const std::string path = proc_is_ours() ? own_cgroup_path() : "";
    if (path.empty()) return failure("/proc does not show which cgroup supd is in");
    std::string directory = path == "/" ? *mount : *mount + path;
    if (!is_delegated(directory) ||
        !(contains_this_process(directory) || contains_this_process(leaf_of(directory))))
        return not_delegated(directory);
    if (::access((directory + "/cgroup.procs").c_str(), W_OK) < 0) {
        return errno_error("cannot write to the cgroup {}", printable(directory));
    }
    return directory;
}

std::string leaf_of(const std::string& own) { return own + std::string{leaf_name}; }

Result<> enable_controller(const std::string& own, Controller controller) {
    // To own a cgroup is not enough. It may be a terminal's, and systemd would take the controller back.
    if (!is_marked_as_delegated(own)) return not_delegated(own);
    if (Result<> offered = check_has(own, controller); !offered) return offered;
    const std::string leaf = leaf_of(own);
    if (::mkdir(leaf.c_str(), cgroup_mode) < 0 && errno != EEXIST)
        return errno_error("cannot make the cgroup {}", printable(leaf));
    for (int tries = 1;; ++tries) {
        move_processes(own, leaf);
        Result<> enabled =
            write_cgroup_file(own, "cgroup.subtree_control", fmt::format("+{}", name_of(controller)));
        if (enabled || enabled.error().code != EBUSY) return enabled;
        if (tries == tries_to_empty_cgroup)
            return failure("the cgroup {} has a process that supd cannot move", printable(own));
    }
}

void remove_leaf(const std::string& own) {
    const std::string leaf = leaf_of(own);
    if (::access(leaf.c_str(), F_OK) < 0) return;
    if (!write_cgroup_file(own, "cgroup.subtree_control", "-memory -cpu -pids")) return;
    for (int left = tries_to_empty_cgroup; left > 0 && ::rmdir(leaf.c_str()) < 0; --left)
        move_processes(leaf, own);
}

Result<> check_machine_has(Controller controller) {
    const Result<std::string> mount = cgroup_mount();
    if (!mount) return mount.error();
    if (struct statvfs system{}; ::statvfs(mount->c_str(), &system) == 0 && (system.f_flag & ST_RDONLY) != 0)
        return failure("{} is read-only", *mount);
    return check_has(*mount, controller);
}

std::optional<size_t> cgroup_process_limit() {
    return parse_number<size_t>(read_cgroup_file("/sys/fs/cgroup" + own_cgroup_path(), "pids.max"));
}

}  // namespace supd::process
