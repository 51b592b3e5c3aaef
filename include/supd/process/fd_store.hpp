#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/unique_fd.hpp"
#include "supd/loop/loop.hpp"
#include "supd/process/exec_context.hpp"
#include "supd/process/saved_resources.hpp"

namespace supd::process {

// Descriptors that a worker has sent with FDSTORE=1, kept under its name for its next run.
class FdStore {
public:
    FdStore(loop::Loop& loop, OnResourceChange on_change) : loop_(loop), on_change_(std::move(on_change)) {}
    FdStore(const FdStore&) = delete;
    FdStore& operator=(const FdStore&) = delete;
    ~FdStore();  // reports no change

    // `name` is FDNAME; one that is empty or not valid in LISTEN_FDNAMES becomes "stored". A descriptor that
    // the worker has stored already is ignored. Fails if the worker has `capacity` descriptors stored.
    Result<> add(const std::string& worker, std::string_view name, UniqueFd fd, size_t capacity,
                 bool polled = true);
    // Closes descriptors that have hung up with nothing left to read, unless they came with FDPOLL=0.
    void drop_hung_up(const std::string& worker);
    void remove(const std::string& worker, std::string_view name);  // FDSTOREREMOVE=1
    void drop(const std::string& worker);
    void drop_all();

    std::vector<NamedDescriptor> of(const std::string& worker) const;  // oldest first

    std::vector<SavedDescriptor> save() const;
    void restore(const std::vector<SavedDescriptor>& saved);  // takes ownership, and sets CLOEXEC again

private:
    struct Stored {
        Stored(std::string_view fd_name, UniqueFd descriptor, bool is_polled);
        bool is_same_as(const Stored& other) const;

        std::string name;
        UniqueFd fd;
        bool polled = true;
        mode_t type = 0;  // S_IFSOCK and so on; 0 for an eventfd and the like
        dev_t device = 0;
        uint64_t inode = 0;
    };

    void remove_if(const std::string& worker, const std::function<bool(const Stored&)>& condition);
    void close(Stored stored);

    loop::Loop& loop_;
    OnResourceChange on_change_;
    std::map<std::string, std::vector<Stored>> stored_;
};

}  // namespace supd::process
