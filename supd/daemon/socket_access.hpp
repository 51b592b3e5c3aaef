#pragma once

#include <optional>
#include <string>
#include <vector>

#include "journal_files.hpp"
#include "settings.hpp"
#include "supd/control/server.hpp"
#include "supd/engine/state.hpp"
#include "supd/loop/blocking_call.hpp"

namespace supd::daemon {

// Opens the control socket to the members of `read_group`, and gives it its `socket_mode` and `socket_owner`.
// A supervisor process has only the group of the supd above it, which sends it that in a request.
class SocketAccess {
public:
    struct Dependencies {
        loop::Loop& loop;
        logs::Logs& logs;
        JournalFiles& journal;
        const engine::State& state;
        const Settings& settings;
        const spec::Daemon& keys;  // a reload may change them
        control::Server& server;
    };

    explicit SocketAccess(Dependencies uses);

    // Looks the names up, and changes the socket's file, off the loop.
    void update();
    // Calls `callback` once that is done, or has taken 2 s.
    void after_update(loop::Callback callback);
    void wait_for_update();  // for when supd starts

    Result<> inherit(const request::InheritGroup& request);
    // Before a member learns of that socket. False if it is worth another try.
    bool pass_on(const std::string& socket_of_supervisor_process) const;

private:
    bool is_inherited() const { return !uses_.settings.name_prefix.empty(); }
    std::optional<gid_t> current() const { return uses_.server.listener().state().read_group; }
    void admit(std::optional<gid_t> group, const control::SocketPermissions& permissions);
    void pass_on_to_all();
    void release_waiters();

    Dependencies uses_;
    bool is_updating_ = false;
    bool wants_update_ = false;
    loop::BlockingCall call_;
    std::vector<loop::Callback> waiters_;
    loop::Timer waiters_deadline_;
    loop::Timer next_update_;
    loop::Timer next_pass_;
};

}  // namespace supd::daemon
