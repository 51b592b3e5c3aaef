#include "supd/process/fd_store.hpp"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <set>

#include "supd/base/bounds.hpp"
#include "supd/loop/blocking_call.hpp"

namespace supd::process {
namespace {

bool is_descriptor_name(std::string_view name) {
    constexpr size_t max_length = 255;
    const auto is_allowed = [](char c) { return c >= ' ' && c <= '~' && c != ':'; };
    return !name.empty() && name.size() <= max_length && std::all_of(name.begin(), name.end(), is_allowed);
}

// Polling or closing one of these can wait for its file system. They never hang up.
bool is_file_or_directory(mode_t type) { return S_ISREG(type) || S_ISDIR(type); }

// Such as a memfd. Freeing a large one takes as long as a deletion.
bool is_small_file_in_memory(int fd) {
    constexpr off_t small = 1 << 20;
    struct stat status {};
    return ::fcntl(fd, F_GET_SEALS) >= 0 && ::fstat(fd, &status) == 0 && status.st_size <= small;
}

}  // namespace

FdStore::Stored::Stored(std::string_view fd_name, UniqueFd descriptor, bool is_polled)
    : name(is_descriptor_name(fd_name) ? fd_name : "stored"), fd(std::move(descriptor)), polled(is_polled) {
    // Unlike fstat, this asks no file server.
    struct statx status {};
    if (::statx(fd.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) < 0)
        return;
    type = status.stx_mode & S_IFMT;
    device = makedev(status.stx_dev_major, status.stx_dev_minor);
    inode = status.stx_ino;
}

bool FdStore::Stored::is_same_as(const Stored& other) const {
    if (inode != other.inode || device != other.device) return false;
    const int a = fd.get();
    const int b = other.fd.get();
    constexpr int dupfd_query = 1027;  // F_DUPFD_QUERY, since Linux 6.10
    if (const int same = ::fcntl(a, dupfd_query, b); same >= 0) return same == 1;
    const pid_t self = ::getpid();
    if (const long order = ::syscall(SYS_kcmp, self, self, KCMP_FILE, a, b); order >= 0) return order == 0;
    // Docker refuses kcmp, so go by the inode. Eventfds and the like, which have no file type, all share one.
    return type != 0 && ::fcntl(a, F_GETFL) == ::fcntl(b, F_GETFL);
}

FdStore::~FdStore() {
    on_change_ = [](const ResourceChange&) {};
    drop_all();
}

void FdStore::close(Stored stored) {
    if (!is_file_or_directory(stored.type) || is_small_file_in_memory(stored.fd.get())) return;
    auto work = [fd = std::move(stored.fd)]() mutable {
        fd.reset();
        return Result<>{};
    };
    loop::BlockingCall::start(loop_, std::move(work), [](const Result<>&) {}).detach();
}

Result<> FdStore::add(const std::string& worker, std::string_view name, UniqueFd fd, size_t capacity,
                      bool polled) {
    Stored added{name, std::move(fd), polled};
    if (std::ranges::any_of(stored_[worker], [&](const Stored& each) { return each.is_same_as(added); })) {
        close(std::move(added));
        return {};
    }
    capacity = std::min(capacity, bounds::passed_descriptors);
    if (stored_[worker].size() >= capacity) drop_hung_up(worker);
    if (stored_[worker].size() >= capacity) {
        close(std::move(added));
        return failure(
            "cannot store another descriptor: fd_store allows {}; raise it, or remove one with "
            "FDSTOREREMOVE=1",
            capacity);
    }
    const Stored& kept = stored_[worker].emplace_back(std::move(added));
    on_change_(DescriptorStored{{worker, kept.name, kept.fd.get(), polled}});
    return {};
}

void FdStore::remove_if(const std::string& worker, const std::function<bool(const Stored&)>& condition) {
    const auto found = stored_.find(worker);
    if (found == stored_.end()) return;
    std::vector<Stored>& stored = found->second;
    for (auto each = stored.end(); each != stored.begin();) {
        if (!condition(*--each)) continue;
        Stored removed = std::move(*each);
        each = stored.erase(each);
        on_change_(DescriptorRemoved{worker, removed.fd.get()});
        close(std::move(removed));
    }
    if (stored.empty()) stored_.erase(found);
}

void FdStore::drop_hung_up(const std::string& worker) {
    const auto found = stored_.find(worker);
    if (found == stored_.end()) return;
    std::vector<pollfd> watched;
    for (const Stored& each : found->second) {
        if (each.polled && !is_file_or_directory(each.type)) watched.push_back({each.fd.get(), 0, 0});
    }
    if (::poll(watched.data(), watched.size(), 0) <= 0) return;
    std::set<int> hung_up;
    for (const pollfd& each : watched) {
        int unread = 0;
        if (each.revents != 0 && (::ioctl(each.fd, FIONREAD, &unread) < 0 || unread == 0))
            hung_up.insert(each.fd);
    }
    remove_if(worker, [&](const Stored& each) { return hung_up.contains(each.fd.get()); });
}

void FdStore::remove(const std::string& worker, std::string_view name) {
    remove_if(worker, [&](const Stored& each) { return each.name == name; });
}

void FdStore::drop(const std::string& worker) {
    remove_if(worker, [](const Stored&) { return true; });
}

void FdStore::drop_all() {
    while (!stored_.empty()) drop(std::string{stored_.begin()->first});
}

std::vector<NamedDescriptor> FdStore::of(const std::string& worker) const {
    std::vector<NamedDescriptor> descriptors;
    if (const auto found = stored_.find(worker); found != stored_.end()) {
        for (const Stored& each : found->second) descriptors.push_back({each.name, each.fd.get()});
    }
    return descriptors;
}

std::vector<SavedDescriptor> FdStore::save() const {
    std::vector<SavedDescriptor> saved;
    for (const auto& [worker, stored] : stored_) {
        for (const Stored& each : stored) saved.push_back({worker, each.name, each.fd.get(), each.polled});
    }
    return saved;
}

void FdStore::restore(const std::vector<SavedDescriptor>& saved) {
    for (const SavedDescriptor& each : saved) {
        if (::fcntl(each.fd, F_SETFD, FD_CLOEXEC) == 0) {
            stored_[each.worker].emplace_back(each.name, UniqueFd{each.fd}, each.polled);
        } else {
            on_change_(DescriptorRemoved{each.worker, each.fd});
        }
    }
}

}  // namespace supd::process
