#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/unique_fd.hpp"
#include "supd/process/exec_context.hpp"

namespace supd::process {

struct SavedDescriptor {
    std::string worker;
    std::string name;
    int fd = -1;
    bool polled = true;
};

// Descriptors that workers have sent with FDSTORE=1, kept by worker name for their successors.
class FdStore {
public:
    // `name` is FDNAME; one that is empty or cannot go in LISTEN_FDNAMES becomes "stored". A descriptor that
    // the worker has stored already is ignored. Fails when it has `capacity` others.
    Result<> add(const std::string& worker, std::string_view name, UniqueFd fd, size_t capacity,
                 bool polled = true);
    // Drops those that have hung up with nothing left to read, unless they came with FDPOLL=0.
    void drop_hung_up(const std::string& worker);
    void remove(const std::string& worker, std::string_view name);  // FDSTOREREMOVE=1
    void drop(const std::string& worker) { stored_.erase(worker); }

    std::vector<NamedDescriptor> of(const std::string& worker) const;  // oldest first

    std::vector<SavedDescriptor> save() const;
    void restore(const std::vector<SavedDescriptor>& saved);  // owns them, and sets CLOEXEC again

private:
    struct Stored {
        std::string name;
        UniqueFd fd;
        bool polled = true;
    };
    std::map<std::string, std::vector<Stored>> stored_;
};

}  // namespace supd::process
