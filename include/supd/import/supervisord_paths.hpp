#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"

// Where supervisord and supervisorctl find their file, and each other.
namespace supd::importer {

// In the order in which they are tried. `program` is argv[0].
std::vector<std::string> usual_config_files(std::string_view program);

// The first of those that exists.
std::optional<std::string> find_config_file(std::string_view program);

// Absolute, with "~" expanded and with no "." or "..". Symbolic links stay.
std::string normalized_path(std::string_view path);

struct ServerAddresses {
    std::string server_url;  // of [supervisorctl], or empty. The path of a unix:// one is normalized
    // The path of a unix:// `server_url`, and then the `file` of [unix_http_server] if that is another. A
    // supd that is on neither is on its default socket for this file.
    std::vector<std::string> sockets;
};

// As supervisorctl, it follows no [include], and needs only the variables that `serverurl` names.
Result<ServerAddresses> read_server_addresses(const std::string& file);

}  // namespace supd::importer
