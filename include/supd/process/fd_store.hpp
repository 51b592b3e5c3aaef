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

// Descriptors that a worker has sent with FDSTORE=1, kept under its name for its next run.
class FdStore {
public:
    // `name` is FDNAME; one that is empty or not valid in LISTEN_FDNAMES becomes "stored". A descriptor that
    // the worker has stored already is ignored. Fails if the worker has `capacity` descriptors stored.
    Result<> add(const std::string& worker, std::string_view name, UniqueFd fd, size_t capacity,
                 bool polled = true);
    // Closes descriptors that have hung up with nothing left to read, unless they came with FDPOLL=0.
    void drop_hung_up(const std::string& worker);
    void remove(const std::string& worker, std::string_view name);  // FDSTOREREMOVE=1
    void drop(const std::string& worker) { stored_.erase(worker); }

    std::vector<NamedDescriptor> of(const std::string& worker) const;  // oldest first

    std::vector<SavedDescriptor> save() const;
    void restore(const std::vector<SavedDescriptor>& saved);  // takes ownership, and sets CLOEXEC again

private:
    struct Stored {
        std::string name;
        UniqueFd fd;
        bool polled = true;
    };
    std::map<std::string, std::vector<Stored>> stored_;
};

}  // namespace supd::process
