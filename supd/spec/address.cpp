#include "supd/spec/address.hpp"

#include "supd/base/text.hpp"

namespace supd::spec {

Result<HostPort> parse_host_port(std::string_view text) {
    const size_t colon = text.rfind(':');
    std::string_view host = text.substr(0, colon);
    const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
    if (bracketed) host = host.substr(1, host.size() - 2);
    if (colon == std::string_view::npos ||
        host.find_first_of(bracketed ? "[]/ " : "[]/ :") != std::string_view::npos) {
        return failure(R"("{}" is not an address; write one like "127.0.0.1:8080" or "[::1]:8080")",
                       printable(text));
    }
    const std::optional<uint16_t> port = parse_number<uint16_t>(text.substr(colon + 1));
    if (!port || *port == 0) {
        return failure(R"("{}" is not a port; use a number from 1 to 65535)",
                       printable(text.substr(colon + 1)));
    }
    return HostPort{std::string{host}, *port};
}

Result<HttpUrl> parse_http_url(std::string_view text) {
    constexpr std::string_view scheme = "http://";
    if (keyword_form(text).starts_with("https://")) {
        return failure(R"(supd speaks no TLS; use an "http://" URL, or a command such as curl)");
    }
    if (keyword_form(text.substr(0, scheme.size())) != scheme || printable(text) != text ||
        text.find_first_of(" \t") != std::string_view::npos) {
        return failure(R"("{}" is not a URL; write one like "http://127.0.0.1:8080/health")",
                       printable(text));
    }
    const std::string_view rest = text.substr(scheme.size(), text.find('#') - scheme.size());
    const std::string authority{rest.substr(0, rest.find_first_of("/?"))};
    if (authority.find('@') != std::string::npos) {
        return failure("supd sends no credentials; use a URL without them, or a command such as curl");
    }
    const bool has_port = authority.find(':') != std::string::npos && !authority.ends_with(']');
    auto server = parse_host_port(has_port ? authority : authority + ":80");
    if (!server) return server.error();
    if (server->host.empty()) return failure(R"("{}" has no host; add one, such as 127.0.0.1)", text);
    const std::string path{rest.substr(authority.size())};
    return HttpUrl{std::move(*server), authority, path.starts_with('/') ? path : "/" + path};
}

}  // namespace supd::spec
