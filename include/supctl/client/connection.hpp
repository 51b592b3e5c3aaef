#pragma once

#include <optional>
#include <string>

#include "supctl/client/exit_status.hpp"
#include "supd/base/time.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/protocol/lines.hpp"
#include "supd/protocol/request.hpp"

namespace supctl {

inline Time from_now(Duration wait) { return after(std::chrono::steady_clock::now(), wait); }

Error not_allowed(const std::string& socket);

// Who is at the other end, by the kernel's word.
struct Sender {
    pid_t pid = 0;  // of the process that wrote last; 0 if it is outside this PID namespace
    uid_t uid = 0;  // of the one that listens
};

// One request to one supd, and the lines that come back.
class Connection {
public:
    static Result<Connection> open(const std::string& socket, const protocol::Request& request,
                                   Time deadline);

    // The next line that has already arrived. It is valid until `receive`.
    std::optional<protocol::Line> take_line();

    // Waits for more to arrive. False when supd has closed the connection.
    Result<bool> receive(Time deadline);
    int fd() const { return fd_.get(); }

    // Otherwise a subscription ends once nothing reads supctl's stdout.
    void outlive_stdout() { is_subscription_ = false; }

    // The pid is known only for `exec`.
    Result<Sender> sender() const;

private:
    Connection(UniqueFd fd, bool subscribes) : fd_(std::move(fd)), is_subscription_(subscribes) {}

    Result<> send(std::string_view bytes, Time deadline);
    Result<> await(short events, Time deadline) const;

    UniqueFd fd_;
    bool is_subscription_;  // the request only waits for events, and may do so for ever
    std::string received_;
    pid_t last_writer_ = 0;
    size_t taken_ = 0;
    size_t searched_ = 0;
};

}  // namespace supctl
