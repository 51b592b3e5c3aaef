#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"

namespace supd::process {

struct Identity {
    uid_t uid = 0;
    gid_t gid = 0;
    std::vector<gid_t> groups;
};

struct Account {
    Identity identity;
    std::string name;  // the uid in digits, if it is unlisted
    std::string home;  // "/", if it is unlisted
};

// "name" or "uid", with ":group" or not. An unlisted uid takes the gid of the same number.
Result<Account> find_account(std::string_view user);

}  // namespace supd::process
