#include "supd/spec/shared_probes.hpp"

#include <algorithm>
#include <cctype>

#include "supd/spec/address.hpp"

namespace supd::spec {
namespace {

bool is_any(std::string_view host) {
    return host.empty() || host == "*" || host == "0.0.0.0" || host == "::";
}

bool is_local(std::string_view host) { return host == "localhost" || host == "127.0.0.1" || host == "::1"; }

std::optional<HostPort> server_of(const Probe& probe) {
    const std::string target = for_instance(probe.target, "1");
    if (probe.kind == Probe::Kind::http) {
        const Result<HttpUrl> url = parse_http_url(target);
        return url ? std::optional{url->server} : std::nullopt;
    }
    const Result<HostPort> server = parse_host_port(target);
    return probe.kind == Probe::Kind::tcp && server ? std::optional{*server} : std::nullopt;
}

// As `curl localhost:8000/up` does.
bool mentions(const Command& command, const Listen& socket) {
    const std::string sign = socket.kind == Listen::Kind::unix_socket
                                 ? socket.address.substr(socket.address.rfind('/') + 1)
                                 : socket.address.substr(socket.address.rfind(':'));
    return std::ranges::any_of(command.argv, [&](const std::string& word) {
        const size_t at = word.find(sign);
        return at != std::string::npos &&
               std::isdigit(static_cast<unsigned char>(word[at + sign.size()])) == 0;
    });
}

bool is_shared(const Probe& probe, const ExecContext& exec) {
    const auto is_probed = [&](const Listen& socket) {
        return !varies_by_instance(socket.address) &&
               (connects_to(probe, socket) || mentions(probe.command, socket));
    };
    if (!exec.listen.empty()) return std::ranges::any_of(exec.listen, is_probed);
    // The instances may share a port by themselves, with SO_REUSEPORT.
    const std::optional<HostPort> server = server_of(probe);
    return server && (is_any(server->host) || is_local(server->host)) && !varies_by_instance(probe.target);
}

}  // namespace

bool connects_to(const Probe& probe, const Listen& socket) {
    if (probe.kind == Probe::Kind::unix_socket)
        return socket.kind == Listen::Kind::unix_socket && socket.address == probe.target;
    if (socket.kind != Listen::Kind::tcp) return false;
    const std::optional<HostPort> to = server_of(probe);
    const Result<HostPort> on = parse_host_port(for_instance(socket.address, "1"));
    if (!to || !on || to->port != on->port) return false;
    return to->host == on->host || is_any(on->host) ||
           ((is_any(to->host) || is_local(to->host)) && is_local(on->host));
}

std::optional<SharedProbe> shared_probe_of(const Child& worker) {
    const Worker& keys = *worker.worker;
    const bool ready =
        keys.ready.kind == Ready::Kind::probe && is_shared(keys.ready.probe, keys.exec_context);
    const bool health = keys.health && is_shared(keys.health->probe, keys.exec_context);
    if (!ready && !health) return std::nullopt;
    const bool both = ready && health;
    const std::string_view alternative = both    ? R"(ready = "notify" and watchdog)"
                                         : ready ? R"(ready = "notify" or { log = "text" })"
                                                 : "watchdog";
    return SharedProbe{
        health ? "health" : "ready",
        fmt::format(
            "any instance of {} can answer the {} of another, as they share the address, so {}; use {}, or "
            "probe an address of the instance's own, with ${{instance:id}} in it",
            worker.name,
            both    ? "ready and health probes"
            : ready ? "ready probe"
                    : "health probe",
            ready ? "a broken one looks ready, and a rolling restart can replace them all with broken ones"
                  : "a hung one looks healthy",
            alternative)};
}

}  // namespace supd::spec
