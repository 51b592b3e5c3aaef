#include "supctl/exporter/exporter.hpp"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>

#include <csignal>
#include <memory>

#include "supctl/client/health.hpp"
#include "supctl/views/metrics.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

constexpr int idle_client_seconds = 30;

void respond(evhttp_request* request, int status, const std::string& body,
             const char* type = "text/plain; charset=utf-8") {
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data(), body.size());
    }
    evhttp_send_reply(request, status, nullptr, nullptr);
}

struct Source {
    const Daemon& daemon;
    Duration timeout;
};

void answer(evhttp_request* request, void* context) {
    const Source& source = *static_cast<Source*>(context);
    const Daemon daemon = source.daemon.with_timeout(source.timeout);
    const char* given_path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const std::string_view path = given_path == nullptr ? "" : given_path;
    if (path == "/metrics") {
        const auto tree = daemon.tree_for_metrics();
        respond(request, HTTP_OK, metrics_text(tree ? *tree : Tree{}),
                "text/plain; version=0.0.4; charset=utf-8");
    } else if (path == "/healthz") {
        const auto problems = find_problems(daemon);
        respond(request, problems && problems->empty() ? HTTP_OK : HTTP_SERVUNAVAIL,
                problems ? health_text(*problems) : problems.error().message + "\n");
    } else {
        respond(request, HTTP_NOTFOUND, "supctl serves /metrics and /healthz\n");
    }
}

Result<evconnlistener*> listen_on(event_base* base, const std::string& address) {
    std::string numeric = address.starts_with(':') ? "0.0.0.0" + address : address;
    if (address.starts_with("localhost:")) numeric = "127.0.0.1" + address.substr(address.find(':'));
    sockaddr_in6 storage{};  // also holds a sockaddr_in, whose port is at the same offset
    auto* target = reinterpret_cast<sockaddr*>(&storage);
    int size = sizeof storage;
    if (evutil_parse_sockaddr_port(numeric.c_str(), target, &size) != 0 || storage.sin6_port == 0) {
        return usage_error(R"(--listen takes IP:PORT, as in 127.0.0.1:9465, [::1]:9465 or :9465, not "{}")",
                           printable(address));
    }
    constexpr unsigned options = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE;
    evconnlistener* listener =
        evconnlistener_new_bind(base, nullptr, nullptr, options, SOMAXCONN, target, size);
    if (listener == nullptr) return errno_error("cannot listen on {}", address);
    return listener;
}

}  // namespace

Result<ExitStatus> serve_metrics(const Daemon& daemon, const std::string& address, Duration timeout,
                                 const std::function<void()>& on_listening) {
    std::signal(SIGPIPE, SIG_IGN);
    const std::unique_ptr<event_base, void (*)(event_base*)> base{event_base_new(), event_base_free};
    if (!base) return errno_error("cannot make an event loop");
    const std::unique_ptr<evhttp, void (*)(evhttp*)> server{evhttp_new(base.get()), evhttp_free};
    const auto listener = listen_on(base.get(), address);
    if (!listener) return listener.error();
    evhttp_bind_listener(server.get(), *listener);
    evhttp_set_allowed_methods(server.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(server.get(), 16 * bounds::kib);
    evhttp_set_max_body_size(server.get(), 0);
    evhttp_set_timeout(server.get(), idle_client_seconds);
    Source source{daemon, timeout};
    evhttp_set_gencb(server.get(), answer, &source);
    on_listening();
    event_base_dispatch(base.get());
    return errno_error("the server on {} has stopped", address);
}

}  // namespace supctl
