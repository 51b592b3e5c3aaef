#include "address.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "supctl/client/discovery.hpp"
#include "supd/base/text.hpp"
#include "supd/import/supervisord_paths.hpp"
#include "supd/protocol/socket.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supctl::supervisorctl {
namespace {

constexpr std::string_view unix_scheme = "unix://";
constexpr std::string_view http_scheme = "http://";
constexpr std::string_view default_url = "http://localhost:9001";

std::string_view host_of(std::string_view url) {
    url.remove_prefix(http_scheme.size());
    url = url.substr(0, url.find('/'));
    url.remove_prefix(url.rfind('@') + 1);
    return url.starts_with('[') ? url.substr(1, url.find(']') - 1) : url.substr(0, url.find(':'));
}

bool is_address_of_an_interface(const std::string& host) {
    in_addr wanted{};
    ifaddrs* interfaces = nullptr;
    if (::inet_pton(AF_INET, host.c_str(), &wanted) != 1) return false;
    if (ntohl(wanted.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) return true;
    if (::getifaddrs(&interfaces) < 0) return false;
    bool found = false;
    for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
        found |= each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET &&
                 reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr.s_addr == wanted.s_addr;
    }
    ::freeifaddrs(interfaces);
    return found;
}

bool is_this_machine(std::string_view host) {
    std::array<char, HOST_NAME_MAX + 1> own_name{};
    ::gethostname(own_name.data(), own_name.size() - 1);
    const auto is_named = [&](std::string_view name) { return keyword_form(host) == keyword_form(name); };
    const std::array<std::string_view, 7> names{"",   "*",   "localhost",    "0.0.0.0",
                                                "::", "::1", own_name.data()};
    return std::ranges::any_of(names, is_named) || is_address_of_an_interface(std::string{host});
}

Result<importer::ServerAddresses> addresses_in(const std::string& file) {
    if (file.empty()) return importer::ServerAddresses{};
    if (::access(file.c_str(), F_OK) < 0) return failure("could not find config file {}", printable(file));
    if (::access(file.c_str(), R_OK) < 0) return failure("could not read config file {}", printable(file));
    Result<importer::ServerAddresses> addresses = importer::ServerAddresses{};
    if (!file.ends_with(".toml")) addresses = importer::read_server_addresses(file);
    if (!addresses) return addresses;
    for (std::string& socket : protocol::sockets_of(protocol::real_path(file)))
        addresses->sockets.push_back(std::move(socket));
    return addresses;
}

}  // namespace

Result<Address> find_address(const AddressOptions& options) {
    const std::string file =
        options.file.empty() ? importer::find_config_file(options.program).value_or("") : options.file;
    const Result<importer::ServerAddresses> in_file = addresses_in(file);
    if (!in_file) return in_file.error();
    Address address{options.url.empty() ? in_file->server_url : options.url, in_file->sockets, file.empty()};
    if (address.url.empty()) address.url = default_url;

    if (options.url.starts_with(unix_scheme)) {
        const std::string socket = options.url.substr(unix_scheme.size());
        if (std::ranges::count(address.sockets, importer::normalized_path(socket)) == 0)
            address.sockets.clear();
        address.sockets.insert(address.sockets.begin(), socket);
        address.may_discover = false;
        return address;
    }
    if (address.url.starts_with(http_scheme)) {
        address.is_remote = !is_this_machine(host_of(address.url));
    } else if (!address.url.starts_with(unix_scheme)) {
        return failure("the server's URL {} must begin with unix:// or http://", printable(address.url));
    }
    address.file = file;
    // With -c, a worker may mean another supd than its own.
    if (const char* own = std::getenv("SUPD_SOCKET"); own != nullptr && options.file.empty())
        address.sockets.emplace_back(own);
    return address;
}

Result<std::string> listening_socket(const Address& address) {
    if (address.is_remote) {
        return failure("{} is another machine, and supd has no HTTP server; use supctl --host, or ssh",
                       printable(address.url));
    }
    int code = ECONNREFUSED;
    for (const std::string& socket : address.sockets) {
        const Result<UniqueFd> connection = protocol::connect_to(socket);
        const int error = connection ? 0 : connection.error().code;
        if (connection || error == EAGAIN) return socket;
        if (&socket != &address.sockets.front() || !address.url.starts_with(unix_scheme)) continue;
        if (error != ENOENT && error != ECONNREFUSED) return connection.error();
        code = error;
    }
    if (!address.file.empty()) {
        if (std::optional<std::string> socket = find_socket_of(protocol::real_path(address.file)))
            return *socket;
    }
    if (address.may_discover) {
        if (Result<std::string> socket = find_socket(); socket && protocol::is_listening(*socket))
            return socket;
    }
    return Error{fmt::format("no supd is listening for {}", printable(address.url)), code};
}

}  // namespace supctl::supervisorctl
