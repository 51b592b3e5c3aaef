#include "supd/process/identity.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <unistd.h>

#include <optional>

#include "supd/base/capabilities.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supd::process {
namespace {

// Refuses UINT32_MAX: to the kernel it means "do not change", so the worker would stay root.
std::optional<uint32_t> parse_id(std::string_view text) {
    const std::optional<uint32_t> id = parse_number<uint32_t>(text);
    return id == UINT32_MAX ? std::nullopt : id;
}

// A lookup that ran out of memory or descriptors must not be reported as an unknown name.
bool lookup_hit_shortage() { return Error{{}, errno}.is_shortage(); }

// Calls getpwnam_r or one of its kind. The entry's strings are in `buffer`. If there is none, errno says why.
template <typename Key, typename Entry>
std::optional<Entry> find_entry(int (*look_up)(Key, Entry*, char*, size_t, Entry**), Key key,
                                std::vector<char>& buffer) {
    for (buffer.resize(1024);; buffer.resize(buffer.size() * 2)) {
        Entry entry{};
        Entry* found = nullptr;
        errno = look_up(key, &entry, buffer.data(), buffer.size(), &found);
        if (found != nullptr) return entry;
        if (errno != ERANGE) return std::nullopt;
    }
}

std::vector<gid_t> groups_of(const std::string& name, gid_t gid) {
    int count = 32;
    std::vector<gid_t> groups(static_cast<size_t>(count));
    while (::getgrouplist(name.c_str(), gid, groups.data(), &count) < 0 &&
           static_cast<size_t>(count) > groups.size()) {
        groups.resize(static_cast<size_t>(count));
    }
    groups.resize(static_cast<size_t>(count), gid);
    return groups;
}

// Root cannot either, in a container that has dropped the capability or in most user namespaces.
bool can_set_groups() {
    const Result<OwnCapabilities> own = own_capabilities();
    if (!own) return ::geteuid() == 0;
    if ((own->effective >> CAP_SETGID & 1U) == 0) return false;
    const Result<std::string> policy = read_file("/proc/self/setgroups", 16);
    return !policy || trim(*policy) != "deny";
}

}  // namespace

Result<gid_t> find_group(const std::string& name) {
    if (const auto gid = parse_id(name)) return *gid;
    std::vector<char> buffer;
    if (const auto entry = find_entry(::getgrnam_r, name.c_str(), buffer)) return entry->gr_gid;
    if (lookup_hit_shortage()) return errno_error(R"(cannot look up the group "{}")", printable(name));
    return failure(R"(there is no group "{}"; use one from /etc/group, or a number)", printable(name));
}

Result<Account> find_account(std::string_view user) {
    const size_t colon = user.find(':');
    const std::string name{user.substr(0, colon)};
    const std::optional<uid_t> uid = parse_id(name);
    std::vector<char> buffer;
    const std::optional<passwd> entry =
        uid ? find_entry(::getpwuid_r, *uid, buffer) : find_entry(::getpwnam_r, name.c_str(), buffer);
    const bool listed = entry.has_value();
    Account account;
    if (listed) {
        account = {{entry->pw_uid, entry->pw_gid}, entry->pw_name, *entry->pw_dir ? entry->pw_dir : "/"};
    } else if (lookup_hit_shortage()) {
        return errno_error(R"(cannot look up the user "{}")", printable(name));
    } else if (uid) {
        account = {{*uid, *uid}, name, "/"};
    } else {
        return failure(R"(there is no user "{}"; use one from /etc/passwd, or a number)", printable(name));
    }
    Identity& identity = account.identity;
    if (colon != std::string_view::npos) {
        const Result<gid_t> gid = find_group(std::string{user.substr(colon + 1)});
        if (!gid) return gid.error();
        identity.gid = *gid;
    } else if (identity.uid == ::geteuid() && !can_set_groups()) {
        identity.gid = ::getegid();
    }
    identity.groups = listed ? groups_of(account.name, identity.gid) : std::vector{identity.gid};
    return account;
}

bool is_own_identity(const Identity& identity) {
    return identity.uid == ::geteuid() && identity.gid == ::getegid() &&
           (identity.uid != 0 || !can_set_groups());
}

}  // namespace supd::process
