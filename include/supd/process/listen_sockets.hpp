#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/unique_fd.hpp"
#include "supd/process/exec_context.hpp"
#include "supd/spec/worker.hpp"

namespace supd::process {

struct SavedSocket {
    std::string key;
    int fd = -1;
    uint64_t inode = 0;  // of a unix socket's file
};

// The `listen` sockets. Each is bound on first use, and shared by all the workers that list its address.
class ListenSockets {
public:
    ListenSockets() = default;
    ListenSockets(const ListenSockets&) = delete;
    ListenSockets& operator=(const ListenSockets&) = delete;
    ~ListenSockets() { close_all_except({}); }

    // Returns the sockets for `pass_descriptors`, in the order of `listen`, each named after `worker`.
    Result<std::vector<NamedDescriptor>> acquire(const spec::ExecContext& exec_context,
                                                 std::string_view instance, std::string_view worker);

    // "tcp:127.0.0.1:80", "unix:/run/app.sock"
    static std::string key_of(const spec::Listen& listen, std::string_view instance);

    // Closes every socket that is not in `keys`, and unlinks its path. Call it before starting workers whose
    // address has changed.
    void close_all_except(const std::set<std::string>& keys);

    std::vector<SavedSocket> save() const;
    void restore(const std::vector<SavedSocket>& saved);  // takes ownership, and sets CLOEXEC again

private:
    struct BoundSocket {
        UniqueFd fd;
        uint64_t inode = 0;
    };
    std::map<std::string, BoundSocket> sockets_;
};

}  // namespace supd::process
