#pragma once

#include <string>
#include <vector>

#include "supctl/client/exit_status.hpp"

namespace supctl::supervisorctl {

// Where the supd that the user means may be listening.
struct Address {
    std::string url;                   // as messages name it
    std::vector<std::string> sockets;  // in the order in which they are tried
    bool may_discover = false;         // nothing names a supd, so supctl's own rules apply
    bool is_remote = false;
    std::string file;  // whose supd is looked for if no socket answers, since it may run as another user
};

struct AddressOptions {
    std::string program;  // argv[0]
    std::string file;     // of -c
    std::string url;      // of -s
};

Result<Address> find_address(const AddressOptions& options);

// If nothing listens, the error's code is ENOENT or ECONNREFUSED.
Result<std::string> listening_socket(const Address& address);

}  // namespace supctl::supervisorctl
