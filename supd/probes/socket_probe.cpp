#include "supd/probes/socket_probe.hpp"

#include <poll.h>

#include <array>
#include <cctype>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/probes/endpoint.hpp"

namespace supd::probes {
namespace {

constexpr size_t response_head_bytes = 16 * bounds::kib;
// How long to read on after the status line. Closing in the middle of a reply would fill the server's log
// with broken-pipe errors.
constexpr Duration reply_drain_time = 20ms;

Error probe_error(int code) {
    std::string words = code == ENOENT ? "no such socket" : std::strerror(code);
    words[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(words[0])));
    return {words, code};
}

// When a closed local port is probed often enough, the kernel picks that same port as the source port, and
// the socket connects to itself.
bool is_connected_to_itself(int fd) {
    Endpoint local{.size = sizeof(sockaddr_storage)};
    Endpoint peer = local;
    return ::getsockname(fd, local.address(), &local.size) == 0 &&
           ::getpeername(fd, peer.address(), &peer.size) == 0 && local.size == peer.size &&
           std::memcmp(&local.storage, &peer.storage, local.size) == 0;
}

// Connects to the first endpoint that accepts. If there is an HTTP request, sends it and checks the status.
class SocketProbe : public PendingOperation {
public:
    SocketProbe(loop::Loop& loop, std::string request, ResultCallback done)
        : loop_(loop), request_(std::move(request)), done_(std::move(done)) {}

    Result<> start(const spec::HostPort& server) {
        if (auto known = endpoints_without_lookup(server)) {
            endpoints_ = std::move(*known);
            return connect_next();
        }
        auto lookup = start_lookup(loop_, server, [this](Result<Endpoints> found) {
            if (!found) return finish(found.error());
            endpoints_ = std::move(*found);
            connect_next_or_fail();
        });
        if (!lookup) return lookup.error();
        lookup_ = std::move(*lookup);
        return {};
    }

    Time waiting_since() const override {
        pollfd wanted{socket_.get(), static_cast<short>(connected_ && request_.empty() ? POLLIN : POLLOUT)};
        return result_ || ::poll(&wanted, 1, 0) > 0 ? loop::now() : Time{};
    }

private:
    void finish(Result<> outcome) {
        close_socket();
        reply_drain_timer_.reset();
        std::exchange(done_, nullptr)(std::move(outcome));
    }

    void close_socket() {
        watch_ = {};
        socket_.reset();
    }

    // Keep the first error: localhost's second address, ::1, may not even be configured.
    void note_failure(int code) {
        if (first_failure_ == 0) first_failure_ = code;
    }

    Result<> connect_next() {
        while (next_endpoint_ < endpoints_.size()) {
            const Endpoint& endpoint = endpoints_[next_endpoint_++];
            close_socket();
            socket_.reset(
                ::socket(endpoint.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
            if (!socket_ ||
                (::connect(socket_.get(), endpoint.address(), endpoint.size) < 0 && errno != EINPROGRESS)) {
                note_failure(errno);
                continue;
            }
            auto watch = loop::Watch::create(loop_, socket_.get(), loop::writable,
                                             [this](unsigned) { on_socket_ready(); });
            if (!watch) return watch.error();
            watch_ = std::move(*watch);
            return {};
        }
        return probe_error(first_failure_);
    }

    void connect_next_or_fail() {
        if (auto begun = connect_next(); !begun) finish(begun);
    }

    int connect_error() const {
        int code = 0;
        socklen_t size = sizeof code;
        ::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &code, &size);
        // A reset proves that the connection was made, which is all that a tcp probe asks.
        if (request_.empty() && (code == ECONNRESET || code == EPIPE)) return 0;
        if (code != 0 || !is_connected_to_itself(socket_.get())) return code;
        const linger at_once{.l_onoff = 1};  // TIME_WAIT would keep the server from binding its port
        ::setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
        return ECONNREFUSED;
    }

    void on_socket_ready() {
        if (!connected_) {
            if (const int code = connect_error()) {
                note_failure(code);
                return connect_next_or_fail();
            }
            connected_ = true;
            if (request_.empty()) return finish({});
        }
        request_.empty() ? read_reply() : send_request();
    }

    void send_request() {
        const ssize_t count = ::send(socket_.get(), request_.data(), request_.size(), MSG_NOSIGNAL);
        if (count < 0 && errno != EAGAIN) return finish(probe_error(errno));
        if (count > 0) request_.erase(0, static_cast<size_t>(count));
        if (request_.empty()) watch_.set_interest(loop::readable);
    }

    void read_reply() {
        std::array<char, 4096> buffer;
        const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
        if (count < 0 && errno == EAGAIN) return;
        if (count <= 0) {
            if (result_) return finish(*result_);
            return finish(count < 0 ? probe_error(errno)
                                    : failure("connection closed without an HTTP status"));
        }
        if (result_) return;
        response_.append(buffer.data(), static_cast<size_t>(count));
        result_ = parse_http_status(response_);
        if (!result_) return;
        reply_drain_timer_.emplace(loop_, [this, result = *result_] { finish(result); });
        reply_drain_timer_->start(reply_drain_time);
    }

    loop::Loop& loop_;
    std::string request_;  // what is still to be sent
    ResultCallback done_;
    std::unique_ptr<PendingOperation> lookup_;
    Endpoints endpoints_;
    size_t next_endpoint_ = 0;
    int first_failure_ = 0;
    bool connected_ = false;
    std::string response_;
    std::optional<Result<>> result_;
    UniqueFd socket_;
    loop::Watch watch_;
    std::optional<loop::Timer> reply_drain_timer_;
};

Result<std::unique_ptr<PendingOperation>> probe_tcp(loop::Loop& loop, const spec::HostPort& server,
                                                    std::string request, ResultCallback done) {
    auto probe = std::make_unique<SocketProbe>(loop, std::move(request), std::move(done));
    if (auto begun = probe->start(server); !begun) return begun.error();
    return std::unique_ptr<PendingOperation>{std::move(probe)};
}

// A unix socket accepts or refuses at once.
Result<std::unique_ptr<PendingOperation>> probe_unix(std::string_view path) {
    const auto endpoint = unix_endpoint(path);
    if (!endpoint) return endpoint.error();
    for (const int type : {SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM}) {
        const UniqueFd socket{::socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
        if (socket && ::connect(socket.get(), endpoint->address(), endpoint->size) == 0) {
            return std::unique_ptr<PendingOperation>{};
        }
        if (errno == EAGAIN) return failure("too many connections are waiting to be accepted");
        if (errno != EPROTOTYPE) return probe_error(errno);
    }
    return probe_error(EPROTOTYPE);
}

}  // namespace

std::optional<Result<>> parse_http_status(std::string_view response) {
    constexpr std::string_view protocol = "HTTP/";
    const Result<> not_http = failure("the answer is not HTTP");
    for (std::string_view rest = response;;) {
        if (!protocol.starts_with(rest.substr(0, protocol.size()))) return not_http;
        const size_t line_end = rest.find('\n');
        if (line_end == std::string_view::npos) break;
        const auto words = split(trim(rest.substr(0, line_end)), ' ');
        const auto status = parse_number<unsigned>(words.size() > 1 && words[1].size() == 3 ? words[1] : "-");
        if (!status) return not_http;
        if (*status >= 200 && *status < 400) return Result<>{};
        if (*status / 100 != 1) return failure("HTTP {}", *status);
        // An interim response, such as 103 Early Hints, comes before the real one.
        const size_t head_end = rest.find("\r\n\r\n");
        if (head_end == std::string_view::npos) break;
        rest.remove_prefix(head_end + 4);
    }
    if (response.size() > response_head_bytes) return not_http;
    return std::nullopt;
}

bool needs_lookup(const ProbeTarget& target) {
    const std::string text = spec::for_instance(target.probe.target, target.instance);
    if (target.probe.kind == spec::Probe::Kind::http) {
        const auto url = spec::parse_http_url(text);
        return url && !endpoints_without_lookup(url->server);
    }
    const auto server = spec::parse_host_port(text);
    return target.probe.kind == spec::Probe::Kind::tcp && server && !endpoints_without_lookup(*server);
}

Result<std::unique_ptr<PendingOperation>> start_socket_probe(loop::Loop& loop, const ProbeTarget& target,
                                                             ResultCallback done) {
    const std::string text = spec::for_instance(target.probe.target, target.instance);
    if (target.probe.kind == spec::Probe::Kind::unix_socket) return probe_unix(text);
    if (target.probe.kind == spec::Probe::Kind::tcp) {
        const auto server = spec::parse_host_port(text);
        if (!server) return server.error();
        return probe_tcp(loop, *server, "", std::move(done));
    }
    const auto url = spec::parse_http_url(text);
    if (!url) return url.error();
    std::string request = fmt::format(
        "GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: supd\r\nAccept: */*\r\nConnection: close\r\n\r\n",
        url->path, url->authority);
    return probe_tcp(loop, url->server, std::move(request), std::move(done));
}

}  // namespace supd::probes
