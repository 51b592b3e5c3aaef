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

// The `listen` sockets. Each is bound when first asked for, and shared by all who name its address.
class ListenSockets {
public:
    ListenSockets() = default;
    ListenSockets(const ListenSockets&) = delete;
    ListenSockets& operator=(const ListenSockets&) = delete;
    ~ListenSockets() { keep_only({}); }

    // In the order of `listen`, each named `worker`, for `pass_descriptors`.
    Result<std::vector<NamedDescriptor>> acquire(const spec::ExecContext& exec_context,
                                                 std::string_view instance, std::string_view worker);

    // "tcp:127.0.0.1:80", "unix:/run/app.sock"
    static std::string key_of(const spec::Listen& listen, std::string_view instance);

    // Closes the others, and unlinks their paths. Call it before starting workers whose address has changed.
    void keep_only(const std::set<std::string>& keys);

    std::vector<SavedSocket> save() const;
    void restore(const std::vector<SavedSocket>& saved);  // owns them, and sets CLOEXEC again

private:
    struct BoundSocket {
        UniqueFd fd;
        uint64_t inode = 0;
    };
    std::map<std::string, BoundSocket> sockets_;
};

}  // namespace supd::process
