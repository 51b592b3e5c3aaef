#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/blocking_queues.hpp"
#include "supd/process/exec_context.hpp"
#include "supd/process/saved_resources.hpp"
#include "supd/spec/worker.hpp"

namespace supd::process {

// The `listen` sockets. Each is bound on first use, and shared by all the workers that list its address.
// All work on a unix socket's path goes through a queue of its own.
class ListenSockets {
public:
    ListenSockets(loop::BlockingQueues& queues, OnResourceChange on_change)
        : queues_(queues), on_change_(std::move(on_change)) {}
    ListenSockets(const ListenSockets&) = delete;
    ListenSockets& operator=(const ListenSockets&) = delete;

    // "tcp:127.0.0.1:80", "unix:/run/app.sock"
    static std::string key_of(const spec::Listen& listen, std::string_view instance);

    // Whether the socket could be opened, leaving aside that it may be in use. It may block.
    static Result<> check(const std::string& key);

    // Binds one of the unix sockets of `exec_context` unless it is bound, and sets its owner and mode.
    loop::BlockingQueues::Ticket open_path(const std::string& key, const spec::ExecContext& exec_context,
                                           std::string_view instance, std::function<void(Result<>)> done);
    Result<> open_port(const std::string& key);  // TCP or UDP

    // Returns the sockets for `pass_descriptors`, in the order of `listen`, each named after `worker`. It
    // opens the ports; the paths must be open already.
    Result<std::vector<NamedDescriptor>> acquire(const spec::ExecContext& exec_context,
                                                 std::string_view instance, std::string_view worker);

    // A port is closed at once. A unix socket stays in `save` until its path has been unlinked.
    void close(const std::string& key);
    void close_all_except(const std::set<std::string>& keys);

    bool is_empty() const { return wanted_.empty(); }

    std::vector<SavedSocket> save() const;
    void restore(const std::vector<SavedSocket>& saved);  // takes ownership, and sets CLOEXEC again

private:
    struct BoundSocket {
        UniqueFd fd;
        uint64_t inode = 0;
    };

    void add(const std::string& key, UniqueFd fd, uint64_t inode);
    void remove(const std::string& key);
    uint64_t inode_of(const std::string& key) const;

    loop::BlockingQueues& queues_;
    OnResourceChange on_change_;
    std::map<std::string, BoundSocket> sockets_;
    std::set<std::string> wanted_;  // opened or being opened, and not being closed
};

}  // namespace supd::process
