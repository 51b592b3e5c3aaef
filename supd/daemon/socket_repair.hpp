#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "supd/control/server.hpp"
#include "supd/logs/logs.hpp"
#include "supd/loop/blocking_call.hpp"

namespace supd::daemon {

// Makes the control socket again if its file is deleted or moved, as cleaners of /tmp do.
class SocketRepair {
public:
    using Replaced = std::function<void(control::Listener)>;

    // `listener` is the state of the current one, which `replaced` changes.
    SocketRepair(loop::Loop& loop, logs::Logs& logs, const control::SavedListener& listener,
                 Replaced replaced);
    SocketRepair(const SocketRepair&) = delete;
    SocketRepair& operator=(const SocketRepair&) = delete;
    ~SocketRepair();

private:
    void file_changed();
    void check();
    void checked(Result<std::optional<control::Listener>> replacement);

    loop::Loop& loop_;
    logs::Logs& logs_;
    const control::SavedListener& listener_;
    Replaced replaced_;
    std::shared_ptr<UniqueFd> inotify_;
    loop::Watch watch_;
    loop::Timer next_check_;
    loop::BlockingCall check_;
    bool is_checking_ = false;
    bool has_warned_ = false;
};

}  // namespace supd::daemon
