#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"
#include "supd/probes/notify_message.hpp"

namespace supd::probes {

// The NOTIFY_SOCKET of one run. It answers barriers itself. `Deliver` may destroy it.
class NotifySocket {
public:
    // Anyone can send to an abstract socket. The sender may have exited, and its pid may be 0.
    using Accepts = std::function<bool(uid_t uid, pid_t pid)>;
    // There are descriptors only with `fd_store`. Those left in the vector are closed.
    using Deliver = std::function<void(const NotifyMessage& message, std::vector<UniqueFd>& descriptors)>;

    static Result<std::unique_ptr<NotifySocket>> create(loop::Loop& loop, Accepts accepts, Deliver deliver);
    // After an upgrade.
    static Result<std::unique_ptr<NotifySocket>> adopt(loop::Loop& loop, UniqueFd socket, Accepts accepts,
                                                       Deliver deliver);

    const std::string& address() const { return address_; }  // "@1a2b3"
    int fd() const { return socket_.get(); }

    // Before acting on an exit: delivers the messages that are waiting.
    void drain();

private:
    struct Callbacks {
        Accepts accepts;
        Deliver deliver;
    };

    NotifySocket() = default;
    void receive(size_t max_messages);

    UniqueFd socket_;
    std::string address_;
    std::shared_ptr<Callbacks> callbacks_;
    loop::Watch watch_;
};

// Tells whoever supervises supd. `address` is its NOTIFY_SOCKET: a path, or "@name". A full socket is an
// error that `is_shortage`.
Result<> send_notification(std::string_view address, std::string_view message);

}  // namespace supd::probes
