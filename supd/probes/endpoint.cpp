#include "supd/probes/endpoint.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/un.h>

#include <atomic>
#include <csignal>

#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::probes {
namespace {

// A lookup cannot be cancelled, so without a limit an unresponsive name server would pile up threads.
constexpr int max_lookups = 64;
constinit std::atomic<int> lookups_running{0};

Endpoint endpoint_of(const void* address, size_t size) {
    Endpoint endpoint{.size = static_cast<socklen_t>(size)};
    std::memcpy(&endpoint.storage, address, size);
    return endpoint;
}

std::optional<Endpoint> numeric_endpoint(const char* host, uint16_t port) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
    if (::inet_pton(AF_INET, host, &v4.sin_addr) == 1) return endpoint_of(&v4, sizeof v4);
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    if (::inet_pton(AF_INET6, host, &v6.sin6_addr) == 1) return endpoint_of(&v6, sizeof v6);
    return std::nullopt;
}

Result<Endpoints> resolve(const spec::HostPort& server) {
    const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* list = nullptr;
    const int status = ::getaddrinfo(server.host.c_str(), std::to_string(server.port).c_str(), &hints, &list);
    if (status == EAI_SYSTEM) return errno_error("cannot resolve {}", printable(server.host));
    if (status != 0) return failure("cannot resolve {}: {}", printable(server.host), ::gai_strerror(status));
    Endpoints endpoints;
    for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
        endpoints.push_back(endpoint_of(entry->ai_addr, entry->ai_addrlen));
    }
    ::freeaddrinfo(list);
    return endpoints;
}

// Shared with the lookup's thread, which may outlive the Lookup.
struct LookupState {
    spec::HostPort server;
    UniqueFd wakeup{::eventfd(0, EFD_CLOEXEC)};
    Result<Endpoints> result;
    std::atomic<bool> finished{false};
};

struct Lookup : PendingOperation {
    std::shared_ptr<LookupState> state;
    loop::Watch watch;
};

void* run_lookup(void* argument) {
    const std::unique_ptr<std::shared_ptr<LookupState>> thread_reference{
        static_cast<std::shared_ptr<LookupState>*>(argument)};
    LookupState& state = **thread_reference;
    state.result = resolve(state.server);
    state.finished = true;
    --lookups_running;
    ::eventfd_write(state.wakeup.get(), 1);
    return nullptr;
}

Result<> start_thread(const std::shared_ptr<LookupState>& state) {
    auto* thread_reference = new std::shared_ptr<LookupState>{state};
    // The thread inherits this mask, and so takes no signal that is meant for the loop.
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread{};
    const int status = ::pthread_create(&thread, nullptr, run_lookup, thread_reference);
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (status != 0) {
        delete thread_reference;
        errno = status;
        return errno_error("cannot start a name lookup");
    }
    ++lookups_running;
    ::pthread_detach(thread);
    return {};
}

}  // namespace

Result<Endpoint> unix_endpoint(std::string_view path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.empty() || path.size() >= sizeof address.sun_path) {
        return failure("a socket's path has 1 to {} bytes, and this one has {}", sizeof address.sun_path - 1,
                       path.size());
    }
    path.copy(address.sun_path, path.size());
    if (path.starts_with('@')) address.sun_path[0] = '\0';
    return endpoint_of(&address, offsetof(sockaddr_un, sun_path) + path.size());
}

std::optional<Endpoints> endpoints_without_lookup(const spec::HostPort& server) {
    const bool local = server.host.empty() || server.host == "*" || keyword_form(server.host) == "localhost";
    Endpoints endpoints;
    for (const char* host : local ? std::vector{"127.0.0.1", "::1"} : std::vector{server.host.c_str()}) {
        const std::optional<Endpoint> endpoint = numeric_endpoint(host, server.port);
        if (!endpoint) return std::nullopt;
        endpoints.push_back(*endpoint);
    }
    return endpoints;
}

Result<std::unique_ptr<PendingOperation>> start_lookup(loop::Loop& loop, const spec::HostPort& server,
                                                       std::function<void(Result<Endpoints>)> found) {
    if (lookups_running >= max_lookups) return Error{"too many name lookups are waiting", EAGAIN};
    auto lookup = std::make_unique<Lookup>();
    lookup->state = std::make_shared<LookupState>();
    LookupState& state = *lookup->state;
    if (!state.wakeup) return errno_error("cannot start a name lookup");
    state.server = server;
    auto watch = loop::Watch::create(loop, state.wakeup.get(), loop::readable,
                                     [self = lookup.get(), found = std::move(found)](unsigned) {
                                         if (!self->state->finished) return;
                                         self->watch.set_interest(loop::none);
                                         found(self->state->result);
                                     });
    if (!watch) return watch.error();
    lookup->watch = std::move(*watch);
    if (auto started = start_thread(lookup->state); !started) return started.error();
    return std::unique_ptr<PendingOperation>{std::move(lookup)};
}

}  // namespace supd::probes
