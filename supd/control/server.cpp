#include "supd/control/server.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "access.hpp"
#include "connection.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/loop/task.hpp"
#include "supd/protocol/socket.hpp"

namespace supd::control {
namespace {

using protocol::ErrorCode;

// At most this many clients are served in one loop iteration, so that they cannot delay the tree's events.
constexpr size_t clients_per_batch = 16;

constexpr size_t all_readers_bytes = 32 * bounds::mib;

// Under a low limit on descriptors, readers must leave nearly all of them to the tree.
size_t most_readers() {
    rlimit descriptors{};
    ::getrlimit(RLIMIT_NOFILE, &descriptors);
    return std::min<rlim_t>(64, descriptors.rlim_cur / 16);
}

// For a connection that is about to be closed, and has nothing else waiting to be sent.
void refuse(int fd, ErrorCode code, std::string_view message) {
    const std::string line = protocol::failure_line(code, message);
    ::send(fd, line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

UniqueFd spare_copy_of(const UniqueFd& fd) { return UniqueFd{::fcntl(fd.get(), F_DUPFD_CLOEXEC, 0)}; }

}  // namespace

Server::Server(loop::Loop& loop, Listener listener, Handlers handlers)
    : loop_(loop),
      listener_(std::move(listener)),
      handlers_(std::move(handlers)),
      accept_retry_(loop, [this] { accept_watch_.set_interest(loop::readable); }),
      next_batch_(loop, [this] { serve_batch(); }) {}

Server::~Server() = default;

Result<std::unique_ptr<Server>> Server::create(loop::Loop& loop, Listener listener, Handlers handlers) {
    std::unique_ptr<Server> server{new Server{loop, std::move(listener), std::move(handlers)}};
    Server* self = server.get();
    // The server has its own epoll set, because libuv cannot tell a closed connection from a half-closed one.
    self->epoll_.reset(::epoll_create1(EPOLL_CLOEXEC));
    if (!self->epoll_) return errno_error("cannot watch the clients of {}", printable(self->address()));
    self->spare_fd_ = spare_copy_of(self->epoll_);

    auto events = loop::Watch::create(loop, self->epoll_.get(), loop::readable,
                                      [self](unsigned) { self->collect_events(); });
    if (!events) return events.error();
    self->epoll_watch_ = std::move(*events);
    if (const Result<> watched = self->watch_listener(); !watched) return watched.error();
    return server;
}

Result<> Server::watch_listener() {
    auto watch = loop::Watch::create(loop_, listener_.state().fd, loop::readable,
                                     [this](unsigned) { accept_clients(); });
    if (!watch) return watch.error();
    accept_watch_ = std::move(*watch);
    return {};
}

Result<> Server::replace_listener(Listener listener) {
    accept_retry_.stop();
    accept_watch_ = {};
    listener.set_access(listener_.state().read_group, listener_.state().permissions);
    listener_ = std::move(listener);
    return watch_listener();
}

void Server::set_access(std::optional<uint32_t> read_group, const SocketPermissions& permissions) {
    const std::string_view cause = read_group != listener_.state().read_group
                                       ? "supd's read_group has changed"
                                       : "the socket's mode or owner has changed";
    listener_.set_access(read_group, permissions);
    for (const Connection* reader : readers_by_last_activity()) {
        if (access_of(reader->fd(), listener_.state()) != Access::none) continue;
        if (reader->answers.unsent() == 0) refuse(reader->fd(), ErrorCode::denied, cause);
        drop(reader->id);
    }
}

std::vector<pid_t> Server::client_pids() const {
    std::vector<pid_t> pids;
    for (const auto& [id, client] : clients_) {
        if (const Result<ucred> peer = protocol::peer_of(client->fd()); peer && peer->pid > 0)
            pids.push_back(peer->pid);
    }
    return pids;
}

Result<std::unique_ptr<Server>> Server::adopt(loop::Loop& loop, SavedServer saved, Handlers handlers) {
    ::fcntl(saved.listener.fd, F_SETFD, FD_CLOEXEC);
    auto server = create(loop, Listener{std::move(saved.listener)}, std::move(handlers));
    if (!server) return server;
    (*server)->last_id_ = saved.last_id;
    for (SavedClient& client : saved.clients) {
        UniqueFd fd{client.fd};
        ::fcntl(fd.get(), F_SETFD, FD_CLOEXEC);
        const bool is_reader = access_of(fd.get(), {}) != Access::full;
        const Result<> added = (*server)->add(std::move(fd), std::move(client), is_reader);
        if (!added) return added.error();
    }
    return server;
}

SavedServer Server::save() const {
    SavedServer saved{.listener = listener_.state(), .last_id = last_id_};
    for (const auto& [id, client] : clients_) saved.clients.push_back(client->save());
    return saved;
}

// Other users can fill the listen queue, and root waits behind them, so readers are not served until it is
// empty.
void Server::accept_clients() {
    const Time end_of_batch = loop::now() + loop::longest_batch;
    while (UniqueFd fd = accept_client()) {
        if (admit(std::move(fd))) return;
        skips_turn_of_readers_ = loop::now() >= end_of_batch;
        if (skips_turn_of_readers_) break;
    }
    if (!spare_fd_) spare_fd_ = spare_copy_of(epoll_);
}

UniqueFd Server::accept_client() {
    UniqueFd fd{::accept4(listener_.state().fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    if (fd || errno == EAGAIN || errno == ECONNABORTED) return fd;
    if ((errno == EMFILE || errno == ENFILE) && (spare_fd_ || free_descriptor())) {
        spare_fd_.reset();
        fd.reset(::accept4(listener_.state().fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (fd) return fd;
    }
    // The client is still in the listen queue, and would wake the loop continuously. Pause accepting for a
    // moment.
    accept_watch_.set_interest(loop::none);
    accept_retry_.start(100ms);
    return fd;
}

// Returns whether the client has full access.
bool Server::admit(UniqueFd fd) {
    const std::optional<uint32_t> group = listener_.state().read_group;
    const Access access = access_of(fd.get(), listener_.state());
    const bool is_reader = access != Access::full;
    const size_t count = is_reader ? readers_.size() : clients_.size() - readers_.size();
    const size_t most = is_reader ? most_readers() : bounds::clients;
    if (access == Access::none) {
        refuse(fd.get(), ErrorCode::denied,
               fmt::format("only root and supd's own user (uid {}) may use this socket{}", ::geteuid(),
                           group ? fmt::format(", and its read_group (gid {})", *group) : ""));
    } else if (count >= most && !drop_longest_idle(0s, is_reader)) {
        refuse(fd.get(), ErrorCode::too_many_clients,
               fmt::format("{} clients{} are waiting for replies already; try again later", most,
                           access == Access::read ? " of read_group" : ""));
    } else if (add(std::move(fd), {.id = ++last_id_}, is_reader) && !is_reader) {
        skips_turn_of_readers_ = true;
        serve_batch();  // its request has usually arrived by now
    }
    return access == Access::full;
}

Result<> Server::add(UniqueFd fd, SavedClient state, bool is_reader) {
    const ConnectionId id = state.id;
    epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.u64 = id}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd.get(), &event) < 0)
        return errno_error("cannot watch a client");
    clients_[id] = std::make_unique<Connection>(std::move(fd), std::move(state), is_reader);
    clients_[id]->epoch = epoch_of_new_clients_;
    update_epoch_of_new_clients();
    if (is_reader) readers_.insert(id);
    for (const auto& [request, open] : clients_[id]->requests())
        connections_by_request_[request] = clients_[id].get();
    schedule(*clients_[id]);
    return {};
}

bool Server::free_descriptor() {
    if (readers_.empty()) return drop_longest_idle(1s);
    drop(readers_by_last_activity().back()->id);
    return true;
}

// The one that was active last is first.
std::vector<Connection*> Server::readers_by_last_activity() const {
    std::vector<Connection*> readers;
    readers.reserve(readers_.size());
    for (const ConnectionId id : readers_) readers.push_back(clients_.at(id).get());
    std::ranges::sort(readers, std::greater{}, &Connection::last_active);
    return readers;
}

// The first is spared, so that one reply of any size gets through.
void Server::limit_memory_of_readers() {
    size_t bytes = 0;
    for (const Connection* reader : readers_by_last_activity()) {
        const size_t used = reader->memory_used();
        const bool is_large = used > all_readers_bytes / 256;
        if (is_large && bytes > 0 && bytes + used > all_readers_bytes) {
            drop(reader->id);
        } else if (is_large) {
            bytes += used;
        }
    }
}

bool Server::drop_longest_idle(Duration at_least, bool among_readers) {
    const Connection* idlest = nullptr;
    for (const auto& [id, client] : clients_) {
        if (!client->requests().empty() || client->is_reader != among_readers) continue;
        if (idlest == nullptr || client->last_active() < idlest->last_active()) idlest = client.get();
    }
    if (idlest == nullptr || loop::now() - idlest->last_active() < at_least) return false;
    if (idlest->answers.unsent() == 0) {
        refuse(idlest->fd(), ErrorCode::too_many_clients,
               "this idle connection was closed to make room for another");
    }
    drop(idlest->id);
    return true;
}

void Server::drop(ConnectionId id) {
    const Connection& client = *clients_.at(id);
    std::vector<ClientId> unanswered;
    unanswered.reserve(client.requests().size());
    for (const auto& [request, open] : client.requests()) {
        unanswered.push_back(request);
        connections_by_request_.erase(request);
    }
    // Closing is not enough while a child that is being spawned holds a copy.
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, client.fd(), nullptr);
    clients_.erase(id);
    readers_.erase(id);
    if (!spare_fd_) spare_fd_ = spare_copy_of(epoll_);
    if (!handlers_.gone) return;
    for (const ClientId request : unanswered) handlers_.gone(request);
}

void Server::collect_events() {
    std::array<epoll_event, clients_per_batch> events;
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) {
        Connection& client = *clients_.at(ConnectionId{events[i].data.u64});
        if ((events[i].events & (EPOLLHUP | EPOLLERR)) != 0) client.answers.hung_up = true;
        schedule(client);
    }
}

void Server::schedule(Connection& client) {
    if (std::exchange(client.is_scheduled, true)) return;
    (client.is_reader ? scheduled_readers_ : scheduled_).push_back(client.id);
    next_batch_.schedule();
}

void Server::serve_batch() {
    for (size_t left = std::min(scheduled_.size(), clients_per_batch); left > 0; --left)
        serve_next(scheduled_);
    // Only one, since a `plan` of a large tree takes a while.
    if (!std::exchange(skips_turn_of_readers_, false) && !scheduled_readers_.empty()) {
        serve_next(scheduled_readers_);
        limit_memory_of_readers();
    }
    if (!scheduled_.empty() || !scheduled_readers_.empty()) next_batch_.schedule();
}

void Server::serve_next(std::deque<ConnectionId>& queue) {
    const auto found = clients_.find(queue.front());
    queue.pop_front();
    if (found == clients_.end()) return;
    found->second->is_scheduled = false;
    serve(*found->second);
}

// epoll is edge-triggered, so each path here must leave the client waiting for an event or a reply, or
// schedule it again.
void Server::serve(Connection& client) {
    Answers& answers = client.answers;
    if (client.has_too_many_unread_replies) return drop(client.id);
    answers.send();
    if (answers.hung_up && client.has_request_without_id()) return drop(client.id);
    if (answers.has_room() && std::exchange(client.is_room_awaited, false)) handlers_.has_room();
    if (answers.unsent() == 0 && answers.histories() > 0) schedule(client);
    if (!client.is_ready_for_request()) return;

    const bool owes_replies = answers.unsent_replies() > 0 || answers.histories() > 0;
    std::string line;
    switch (client.receive(line)) {
    case Connection::Input::none: return;
    case Connection::Input::partial: return schedule(client);
    case Connection::Input::line: schedule(client); return handle(client, line);
    case Connection::Input::too_large:
        if (owes_replies) return;
        answers.queue_reply({}, protocol::failure_line(ErrorCode::too_large,
                                                       fmt::format("a request may have {} bytes at most",
                                                                   client.limits.request_bytes)));
        answers.send();
        return drop(client.id);
    case Connection::Input::ended:
        // A client that has only shut down its writing side still gets all its answers.
        if (answers.hung_up || (client.requests().empty() && !owes_replies && answers.unsent() == 0))
            drop(client.id);
        return;
    }
}

void Server::flush(Duration limit) {
    const Time deadline = after(loop::now(), limit);
    while (true) {
        std::vector<pollfd> behind;
        for (const auto& [id, client] : clients_) {
            client->answers.send();
            if (client->answers.unsent() > 0 || client->answers.histories() > 0)
                behind.push_back({client->fd(), POLLOUT, 0});
        }
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - loop::now());
        if (behind.empty() || left <= 0ms) return;
        ::poll(behind.data(), behind.size(), static_cast<int>(std::min(left, 1000ms).count()));
    }
}

}  // namespace supd::control
