#include "supd/process/confinement.hpp"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "supd/base/location.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

// Versions 2 and 3 of Landlock added these, and older headers lack them.
constexpr uint64_t refer_right = uint64_t{1} << 13;
constexpr uint64_t truncate_right = uint64_t{1} << 14;

constexpr uint64_t entry_rights = LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                                  LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
                                  LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
                                  LANDLOCK_ACCESS_FS_MAKE_SYM;
// No rule allows these, since a disk's device in a writable directory would open every file to writing.
constexpr uint64_t device_node_rights = LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK;

constexpr std::array usual_devices{"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                                   "/dev/urandom", "/dev/tty",  "/dev/ptmx", "/dev/pts"};

Error no_landlock() {
    Error error = errno_error("writable needs Landlock, which cannot be used here");
    error.message += error.code == EOPNOTSUPP
                         ? "; the kernel has it switched off, so add landlock to lsm= on its command line"
                         : "; use Linux 5.13 or later with Landlock built in, and a seccomp profile that "
                           "allows its system calls";
    error.message += ", or remove writable";
    return error;
}

Result<> add_rule(const Ruleset& ruleset, const UniqueFd& target, uint64_t rights) {
    const landlock_path_beneath_attr rule{rights, target.get()};
    // EBADFD is for a pipe or the like, as /dev/stdout may be. Landlock never restricts those.
    if (::syscall(SYS_landlock_add_rule, ruleset.fd.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0 ||
        errno == EBADFD)
        return {};
    return Error{std::strerror(errno), errno};
}

Result<> allow_path(const Ruleset& ruleset, const std::string& path, uint64_t directory_rights) {
    const Result<Location> location = locate_safely(path);
    const Result<UniqueFd> target = location ? open_safely(*location, O_PATH) : location.error();
    if (!target) return target.error();
    struct stat status {};
    const bool is_directory = ::fstat(target->get(), &status) == 0 && S_ISDIR(status.st_mode);
    return add_rule(ruleset, *target, is_directory ? directory_rights : ruleset.file_rights);
}

Error path_error(const std::string& path, const Error& cause) {
    if (cause.code != ENOENT)
        return {fmt::format("cannot make {} writable: {}", printable(path), cause.message), cause.code};
    return failure("the writable path {} does not exist; create it first, or list it in directories",
                   printable(path));
}

}  // namespace

Result<Confinement> confinement_of(const spec::ExecContext& exec_context, std::string_view instance) {
    Confinement confinement{.no_new_privileges = exec_context.no_new_privileges};
    if (exec_context.capabilities) {
        Capabilities& all = confinement.capabilities.emplace();
        for (const std::string& name : *exec_context.capabilities) {
            const Result<Capabilities> one = parse_capability(name);
            if (!one) return one.error();
            all |= *one;
        }
    }
    if (!exec_context.writable) return confinement;
    std::vector<WritablePath>& paths = confinement.writable.emplace();
    const auto add = [&](const std::string& path, bool may_be_missing) {
        paths.push_back({spec::for_instance(path, instance), may_be_missing});
    };
    for (const std::string& path : *exec_context.writable)
        add(path, spec::is_in_directories(exec_context, path));
    for (const spec::Directory& directory : exec_context.directories) add(directory.path, true);
    for (const spec::Output& output :
         {exec_context.output, exec_context.error_output.value_or(spec::Output{})}) {
        if (output.kind == spec::Output::Kind::file) add(output.path, true);
    }
    return confinement;
}

Result<std::shared_ptr<const Ruleset>> make_ruleset(const Confinement& confinement) {
    if (!confinement.writable) return {};
    const long version = ::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 0) return no_landlock();
    Ruleset ruleset{.file_rights = LANDLOCK_ACCESS_FS_WRITE_FILE | (version >= 3 ? truncate_right : 0)};
    const uint64_t directory_rights = ruleset.file_rights | entry_rights | (version >= 2 ? refer_right : 0);
    const landlock_ruleset_attr handled{directory_rights | device_node_rights};
    ruleset.fd.reset(static_cast<int>(::syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
    if (!ruleset.fd) return errno_error("cannot make a Landlock ruleset for writable");

    for (const char* path : usual_devices) {
        const UniqueFd device{::open(path, O_PATH | O_CLOEXEC)};
        const Result<> added =
            device ? add_rule(ruleset, device, ruleset.file_rights) : Error{std::strerror(errno), errno};
        if (!added && added.error().is_shortage()) return path_error(path, added.error());
    }
    for (const auto& [path, may_be_missing] : *confinement.writable) {
        const Result<> added = allow_path(ruleset, path, directory_rights);
        if (!added && (added.error().code != ENOENT || !may_be_missing))
            return path_error(path, added.error());
    }
    return std::make_shared<const Ruleset>(std::move(ruleset));
}

}  // namespace supd::process
