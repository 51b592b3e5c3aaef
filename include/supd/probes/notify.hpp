#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"
#include "supd/probes/notify_message.hpp"

namespace supd::probes {

// The NOTIFY_SOCKET of one run. It handles BARRIER=1 itself. The `Deliver` callback may destroy it.
class NotifySocket {
public:
    // Checks the sender, since any process can send to it. The sender may have exited
    // already, and its pid may be 0.
    using Accepts = std::function<bool(uid_t uid, pid_t pid)>;
    // `descriptors` is empty unless the message has FDSTORE=1. Those left in the vector are closed.
    using Deliver = std::function<void(const NotifyMessage& message, std::vector<UniqueFd>& descriptors)>;

    // With an abstract name.
    static Result<std::unique_ptr<NotifySocket>> create(loop::Loop& loop, Accepts accepts, Deliver deliver);
    // Takes over a bound socket, and removes its file when it is destroyed.
    static Result<std::unique_ptr<NotifySocket>> adopt(loop::Loop& loop, UniqueFd socket, Accepts accepts,
                                                       Deliver deliver);

    NotifySocket(const NotifySocket&) = delete;
    NotifySocket& operator=(const NotifySocket&) = delete;
    ~NotifySocket();

    const std::string& address() const { return address_; }  // a path, or "@1a2b3"
    int fd() const { return socket_.get(); }

    // Delivers the messages that are waiting. Call it before handling the worker's exit.
    void drain();

private:
    struct Callbacks {
        Accepts accepts;
        Deliver deliver;
    };

    explicit NotifySocket(loop::Loop& loop) : loop_(loop) {}
    void receive(size_t max_messages);

    loop::Loop& loop_;
    UniqueFd socket_;
    std::string address_;
    std::shared_ptr<Callbacks> callbacks_;
    loop::Watch watch_;
};

// Sends a message to supd's own service manager. `address` is its NOTIFY_SOCKET: a path, or "@name". If the
// socket is full, the error's `is_shortage` is true.
Result<> send_notification(int socket, std::string_view address, std::string_view message);

}  // namespace supd::probes
