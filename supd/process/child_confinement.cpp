#include "child_confinement.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/prctl.h>

#include <bit>

#include "raw_syscall.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

// Stops at the first call that fails.
template <typename Call>
bool succeeds_for_each(ChildPlan& plan, Capabilities set, const Call& call) {
    for (; set != 0; set &= set - 1) {
        if (!succeeds(plan, Step::capabilities, call(std::countr_zero(set)))) return false;
    }
    return true;
}

// Opening /dev/stdout opens anew the file that is behind it. The call fails for a pipe, which needs no rule.
void allow_reopening(const Ruleset& ruleset, int fd) {
    const long flags = raw_syscall(SYS_fcntl, fd, F_GETFL);
    if (flags < 0 || (flags & (O_WRONLY | O_RDWR)) == 0) return;
    const landlock_path_beneath_attr rule{ruleset.file_rights, fd};
    raw_syscall(SYS_landlock_add_rule, ruleset.fd.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

}  // namespace

Result<> plan_confinement(ChildPlan& plan) {
    const Confinement& confinement = plan.launch.confinement;
    // Landlock requires it of all but SYS_ADMIN, and `writable` should mean the same for everyone.
    plan.no_new_privileges = confinement.no_new_privileges || confinement.writable;
    if (!confinement.capabilities) return {};
    const Result<OwnCapabilities> own = own_capabilities();
    if (!own) return own.error();
    const Capabilities bounding = own_bounding_set();
    if (const Capabilities lacking = *confinement.capabilities & ~(own->permitted & bounding); lacking != 0) {
        return failure(
            "its capabilities include {}, which supd itself does not have; remove that, or give it to supd, "
            "as "
            "with --cap-add for a container or AmbientCapabilities= for a systemd unit",
            list_in_words(capability_names(lacking)));
    }
    const Capabilities unwanted = bounding & ~*confinement.capabilities;
    if ((own->effective >> CAP_SETPCAP & 1U) != 0) {
        plan.to_drop_from_bounding_set = unwanted;
    } else if (unwanted != 0) {
        plan.no_new_privileges = true;  // the only other way to keep an exec from giving those back
    }
    return {};
}

bool forbid_new_privileges(ChildPlan& plan) {
    return !plan.no_new_privileges ||
           succeeds(plan, Step::no_new_privileges, raw_syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1));
}

bool restrict_writing(ChildPlan& plan) {
    if (!plan.launch.confinement.writable) return true;
    const Ruleset* ruleset = plan.launch.ruleset.get();
    if (ruleset == nullptr) return succeeds(plan, Step::writable, -EBADF);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
        int source = stream;
        for (const FdMapping& each : plan.descriptors) {
            if (each.child == stream) source = each.source;
        }
        allow_reopening(*ruleset, source);
    }
    return succeeds(plan, Step::writable, raw_syscall(SYS_landlock_restrict_self, ruleset->fd.get(), 0));
}

bool limit_capabilities(ChildPlan& plan) {
    const auto drop = [](int number) { return raw_syscall(SYS_prctl, PR_CAPBSET_DROP, number); };
    if (!succeeds_for_each(plan, plan.to_drop_from_bounding_set, drop)) return false;
    const bool outlast_root = plan.launch.identity && plan.launch.confinement.capabilities.value_or(0) != 0;
    return !outlast_root || succeeds(plan, Step::capabilities, raw_syscall(SYS_prctl, PR_SET_KEEPCAPS, 1));
}

bool set_capabilities(ChildPlan& plan) {
    if (!plan.launch.confinement.capabilities) return true;
    const Capabilities wanted = *plan.launch.confinement.capabilities;
    const auto low = static_cast<uint32_t>(wanted);
    const auto high = static_cast<uint32_t>(wanted >> 32U);
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    const std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{
        {{low, low, low}, {high, high, high}}};
    // Only the ambient set outlasts an exec by a user other than root. capset takes all others out of it.
    const auto raise = [](int number) {
        return raw_syscall(SYS_prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number);
    };
    return succeeds(plan, Step::capabilities, raw_syscall(SYS_capset, &header, sets.data())) &&
           succeeds_for_each(plan, wanted, raise);
}

}  // namespace supd::process
