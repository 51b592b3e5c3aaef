#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "supd/base/result.hpp"

namespace supd::spec {

struct HostPort {
    std::string host;  // an IPv6 address is without its brackets
    uint16_t port = 0;
};

struct HttpUrl {
    HostPort server;
    std::string authority;  // for the Host header
    std::string path;
};

// "host:port", "[::1]:port" or ":port".
Result<HostPort> parse_host_port(std::string_view text);

Result<HttpUrl> parse_http_url(std::string_view text);

}  // namespace supd::spec
