#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "supd/control/listener.hpp"
#include "supd/loop/loop.hpp"
#include "supd/protocol/lines.hpp"
#include "supd/protocol/request.hpp"

namespace supd::control {

// Never 0, and never used again.
using ConnectionId = uint64_t;
// Stands for one request, from its arrival to its reply. A request with a `request_id` gets a new number, and
// one without gets that of its connection. It is never 0.
using ClientId = uint64_t;

// A request that has no reply yet.
struct OpenRequest {
    ClientId id = 0;
    request::Id request_id;
    size_t bytes = 0;        // of its line
    bool is_stream = false;  // it may send items for ever
    SUPD_FIELDS(id, request_id, bytes, is_stream);
};

struct SavedRequest {
    OpenRequest request;
    uint64_t missed = 0;  // items left out that the client has not been told of
    SUPD_FIELDS(request, missed);
};

// `input` and `output` are bytes, and may be cut in the middle of a character.
struct SavedClient {
    ConnectionId id = 0;
    int fd = -1;
    std::string input;    // read, and not yet handled
    std::string output;   // not yet sent
    bool busy = false;    // a request without an id is open
    uint64_t missed = 0;  // by that request
    bool has_used_ids = false;
    std::vector<SavedRequest> requests;  // those with ids
};

// A server's whole state, to be carried across an exec.
struct SavedServer {
    SavedListener listener;
    std::vector<SavedClient> clients;
    ClientId last_id = 0;
};

// Called from the loop. They may call the server, but not destroy it.
struct Handlers {
    // To be answered, now or later, by one `reply` or `fail`.
    std::function<void(ClientId, protocol::Request)> request;
    // The client has left before this request's reply, or has cancelled it. `free_descriptor`, `set_access`
    // and `cancel` may call this too.
    std::function<void(ClientId)> gone;
    // A connection for which `Server::has_room` has returned false has room again.
    std::function<void()> has_room;
};

// The history with which a stream begins. Its items are made only as fast as the client reads them.
class PastItems {
public:
    virtual ~PastItems() = default;

    virtual size_t left() const = 0;
    virtual std::string take_json() = 0;
    virtual size_t memory_used() const = 0;
};

class Connection;

// Serves docs/protocol.md. Only `flush` blocks. Sending for a request that is no longer open does nothing.
//
// A *reader* is a client that is let in only by the read group or by the socket's permissions. Readers have
// limits of their own on connections, memory and turns, so that they cannot use up those of other clients.
class Server {
public:
    static Result<std::unique_ptr<Server>> create(loop::Loop& loop, Listener listener, Handlers handlers);
    // Takes the descriptors over, and makes them close-on-exec again.
    static Result<std::unique_ptr<Server>> adopt(loop::Loop& loop, SavedServer saved, Handlers handlers);
    ~Server();

    // Sent whole, however large.
    void reply(ClientId id, std::string_view json = "{}");
    void fail(ClientId id, protocol::ErrorCode code, std::string_view message);
    // Answers the request `id`, which asks to cancel another on its connection.
    void cancel(ClientId id, const request::Id& target);
    // Left out while the client is behind.
    void progress(ClientId id, std::string_view message);
    // Left out, and counted in a `missed` line, while the client is too far behind.
    void item(ClientId id, std::string_view json);
    // For a stream that must miss nothing: after true, its next item is not left out.
    bool has_room(ClientId id);
    // Tells of items that cannot be sent.
    void missed(ClientId id, uint64_t count);
    // Call it before any item or reply to the request. Later items and the reply wait behind these. If the
    // histories of all clients hold too much memory, the longest idle clients miss the rest of theirs.
    void past_items(ClientId id, std::unique_ptr<PastItems> items);

    // Closes the connection of a reader, or else the one that has been idle longest, if that is a second or
    // more.
    bool free_descriptor();

    // Closes the connections of readers who are no longer let in.
    void set_access(std::optional<uint32_t> read_group, const SocketPermissions& permissions);
    bool is_reader(ClientId id) const;

    // The caller counts time in epochs, which rise. A connection is of the last one that is known to have
    // begun before the client connected, which may be long before it was accepted.
    void begin_epoch(uint32_t epoch);
    // Whether the client of this request has closed its connection, which is of an earlier epoch than that.
    bool is_left_over_from_before(ClientId id, uint32_t epoch) const;

    // Before exit: sends what is waiting, for `limit` at most.
    void flush(Duration limit = 500ms);

    // A copy, so the server can go on if the exec fails. The caller keeps the descriptors open across the
    // exec, and makes no other call in between. Past items beyond a client's backlog are saved as missed.
    SavedServer save() const;

    const std::string& address() const { return listener_.state().address; }
    Listener& listener() { return listener_; }
    Result<> replace_listener(Listener listener);  // the clients stay connected

    // Of those in supd's PID namespace.
    std::vector<pid_t> client_pids() const;

private:
    Server(loop::Loop& loop, Listener listener, Handlers handlers);

    Result<> watch_listener();
    void accept_clients();
    UniqueFd accept_client();
    bool admit(UniqueFd fd);
    void update_epoch_of_new_clients();
    Result<> add(UniqueFd fd, SavedClient state, bool is_reader);
    bool drop_longest_idle(Duration at_least, bool among_readers = false);
    std::vector<Connection*> readers_by_last_activity() const;
    void limit_memory_of_readers();
    void drop(ConnectionId id);
    void limit_past_items();

    void collect_events();
    void schedule(Connection& client);
    void serve_batch();
    void serve_next(std::deque<ConnectionId>& queue);
    void serve(Connection& client);
    void handle(Connection& client, std::string_view line);
    Connection* connection_of(ClientId id) const;
    void finish(ClientId id, std::string line);

    loop::Loop& loop_;
    // Destroyed after the listener, so a client that sees its connection close finds the socket free.
    std::map<ConnectionId, std::unique_ptr<Connection>> clients_;
    std::map<ClientId, Connection*> connections_by_request_;
    Listener listener_;
    Handlers handlers_;
    std::set<ConnectionId> readers_;
    std::deque<ConnectionId> scheduled_;
    std::deque<ConnectionId> scheduled_readers_;
    bool skips_turn_of_readers_ = false;
    ClientId last_id_ = 0;
    uint32_t epoch_ = 0;
    uint32_t epoch_of_new_clients_ = 0;  // it lags while earlier ones wait in the listen queue
    UniqueFd epoll_;
    UniqueFd spare_fd_;  // given up for a client when the process has no other descriptor left
    loop::Watch accept_watch_;
    loop::Watch epoll_watch_;
    loop::Timer accept_retry_;
    loop::Deferred next_batch_;
};

}  // namespace supd::control
