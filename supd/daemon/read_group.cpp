#include "read_group.hpp"

#include <sys/stat.h>

#include "supd/base/text.hpp"
#include "supd/process/identity.hpp"
#include "supd/protocol/socket.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::daemon {
namespace {

constexpr Duration longest_wait_for_group = 2s;
constexpr Duration time_between_group_tries = 100ms;

struct Access {
    std::optional<gid_t> group;
    Result<> outcome;
};

// supd opens up its own runtime directory, and only looks at the others.
Result<> open_way_to(const std::string& socket, gid_t group) {
    bool is_own = protocol::is_default_socket(socket);
    for (std::string path = protocol::real_path(socket); path.rfind('/') > 0; is_own = false) {
        path.resize(path.rfind('/'));
        struct stat directory {};
        if (::lstat(path.c_str(), &directory) < 0) return {};
        if ((directory.st_mode & (directory.st_gid == group ? S_IXGRP : S_IXOTH)) != 0) continue;
        if (is_own && ::chmod(path.c_str(), (directory.st_mode & ALLPERMS) | S_IXGRP | S_IXOTH) == 0)
            continue;
        return failure("its members may not enter {}, where the socket is; {}", printable(path),
                       protocol::is_default_socket(socket)
                           ? "restart supd, which then puts the socket elsewhere"
                           : "let them, or give supd another --socket");
    }
    return {};
}

// It blocks. A group that cannot be found lets nobody in.
Result<Access> grant_access(control::SavedListener listener, const std::string& name) {
    Access access;
    if (!name.empty()) {
        const Result<gid_t> group = process::find_group(name);
        if (!group && group.error().is_shortage()) return group.error();
        access = group ? Access{*group} : Access{std::nullopt, group.error()};
    }
    if (protocol::is_abstract(listener.address)) return access;
    listener.read_group = access.group;
    const Result<> set = control::set_file_access(listener);
    if (!set && set.error().is_shortage()) return set.error();
    if (access.group) access.outcome = set ? open_way_to(listener.address, *access.group) : set;
    return access;
}

}  // namespace

ReadGroup::ReadGroup(Dependencies uses)
    : uses_(uses),
      waiters_deadline_(uses_.loop, [this] { release_waiters(); }),
      next_update_(uses_.loop, [this] { update(); }),
      next_pass_(uses_.loop, [this] { pass_on_to_all(); }) {}

void ReadGroup::update() {
    if (is_inherited()) return;
    // One call at a time, or an earlier one could have the last word on the file.
    wants_update_ = is_updating_;
    if (is_updating_ || (uses_.name.empty() && !current())) return;
    is_updating_ = true;
    waiters_deadline_.start(longest_wait_for_group);
    const auto done = [this](const Result<Access>& access) {
        is_updating_ = false;
        access ? admit(access->group) : next_update_.start(time_between_group_tries);
        if (access && !access->outcome)
            uses_.logs.log("warning: read_group does not work: " + access->outcome.error().message);
        if (wants_update_) update();
        if (!is_updating_) release_waiters();
    };
    call_ = loop::BlockingCall::start(
        uses_.loop,
        [listener = uses_.server.listener().state(), name = uses_.name] {
            return grant_access(listener, name);
        },
        done);
}

void ReadGroup::after_update(loop::Callback callback) {
    waiters_deadline_.is_running() ? waiters_.push_back(std::move(callback)) : callback();
}

void ReadGroup::release_waiters() {
    waiters_deadline_.stop();
    for (const loop::Callback& waiter : std::exchange(waiters_, {})) waiter();
}

void ReadGroup::wait_for_update() {
    if (is_updating_) call_.wait_until(loop::now() + longest_wait_for_group);
}

Result<> ReadGroup::inherit(const request::InheritGroup& request) {
    if (!is_inherited()) return failure("this is no supervisor process; set read_group in its tree file");
    const std::optional<gid_t> group = parse_number<gid_t>(request.gid);
    if (!group && !request.gid.empty()) return failure(R"("gid" must be a number in a string, or empty)");
    admit(group);
    return {};
}

void ReadGroup::admit(std::optional<gid_t> group) {
    if (group == current()) return;
    uses_.server.set_read_group(group);
    pass_on_to_all();
    uses_.journal.record(record::ListenerChanged{uses_.server.listener().state()});
}

void ReadGroup::pass_on_to_all() {
    for (const engine::Node& node : uses_.state.nodes) {
        if (!node.spec || !node.spec->is_supervisor_process() || node.pid == 0) continue;
        if (!pass_on(protocol::child_socket(uses_.settings.keeper_pid, node.name)))
            next_pass_.start(time_between_group_tries);
    }
}

// It needs no reply: a supd serves its clients in the order in which they have connected.
bool ReadGroup::pass_on(const std::string& socket_of_supervisor_process) const {
    const Result<UniqueFd> connection = protocol::connect_to(socket_of_supervisor_process);
    if (!connection) return !connection.error().is_shortage();
    const std::optional<gid_t> group = current();
    const std::string line = protocol::encode({request::InheritGroup{group ? std::to_string(*group) : ""}});
    ::send(connection->get(), line.data(), line.size(), MSG_NOSIGNAL);
    return true;
}

}  // namespace supd::daemon
