#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "supd/base/fields.hpp"

namespace supd::importer {

// A command line's option, in place of a key of [supervisord].
struct Override {
    std::string key;
    std::string value;
    std::string option;  // as it is named in an error
};

// What a supervisord.conf says of the process that runs it, and a tree file cannot. It is used once, at the
// start.
struct ProcessSettings {
    std::string socket;  // empty for the default one
    std::string user;
    uint64_t minfds = 1024;
    uint64_t minprocs = 200;
    bool nodaemon = false;
    std::string directory;  // this and `umask` count only without `nodaemon`
    uint32_t umask = 022;
    SUPD_FIELDS(socket, user, minfds, minprocs, nodaemon, directory, umask);
};

}  // namespace supd::importer
