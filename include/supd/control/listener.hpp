#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "supd/base/fields.hpp"
#include "supd/base/result.hpp"
#include "supd/base/unique_fd.hpp"

namespace supd::control {

// Whoever these would let write to a file may operate the tree.
struct SocketPermissions {
    uint32_t mode = 0600;
    std::optional<uint32_t> owner;  // supd's own user, with none
    std::optional<uint32_t> group;  // supd's own group, with none
    SUPD_FIELDS(mode, owner, group);
    bool operator==(const SocketPermissions&) const = default;
};

// A listening socket as plain data, to be carried across an exec.
struct SavedListener {
    int fd = -1;
    std::string address;
    uint64_t device = 0;  // with `inode`, tells its file from one that has taken the path since
    uint64_t inode = 0;
    std::optional<uint32_t> read_group;
    SocketPermissions permissions;
    SUPD_FIELDS(fd, address, device, inode, read_group, permissions);
};

// Whether its path still leads to it. It blocks.
bool has_its_file(const SavedListener& listener);

// Gives its file its `permissions`, and opens it to its `read_group`. It blocks.
Result<> set_file_access(const SavedListener& listener);

// The listening socket. Its file is removed with it, unless that is no longer its own.
class Listener {
public:
    // The error's code is EADDRINUSE if another process listens there, or is about to.
    static Result<Listener> open(const std::string& address, std::optional<uint32_t> read_group = {},
                                 const SocketPermissions& permissions = {});

    explicit Listener(SavedListener state);
    Listener(Listener&&) = default;
    Listener& operator=(Listener&&) = default;  // leaves the file alone
    ~Listener();

    const SavedListener& state() const { return state_; }
    void set_access(std::optional<uint32_t> read_group, const SocketPermissions& permissions) {
        state_.read_group = read_group;
        state_.permissions = permissions;
    }
    // The file then tells the next supd that this one did not end in order.
    void leave_file_behind() { state_.inode = 0; }

    // A socket file was there with nobody listening, so the last supd on it did not end in order.
    bool replaced_stale_socket() const { return replaced_stale_socket_; }

private:
    UniqueFd fd_;
    SavedListener state_;
    bool replaced_stale_socket_ = false;
};

}  // namespace supd::control
