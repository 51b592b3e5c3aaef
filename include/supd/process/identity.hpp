#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "supd/base/fields.hpp"
#include "supd/base/result.hpp"

namespace supd::process {

struct Identity {
    uid_t uid = 0;
    gid_t gid = 0;
    std::vector<gid_t> groups;

    SUPD_FIELDS(uid, gid, groups);
};

struct Account {
    Identity identity;
    std::string name;  // the uid in digits, if the user is not in /etc/passwd
    std::string home;  // "/", if the user is not in /etc/passwd
};

// Accepts "name" or "uid", with an optional ":group". A uid that is not in /etc/passwd gets the same number
// as its gid. supd's own uid gets supd's gid, if supd cannot change that. It may block, and several threads
// may call it at once.
Result<Account> find_account(std::string_view user);

// Accepts a name or a number. It may block.
Result<gid_t> find_group(const std::string& name);

// Whether supd has this uid and gid already, and the other groups need not or cannot be changed.
bool is_own_identity(const Identity& identity);

}  // namespace supd::process
