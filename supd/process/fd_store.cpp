#include "supd/process/fd_store.hpp"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "supd/base/bounds.hpp"

namespace supd::process {
namespace {

bool is_descriptor_name(std::string_view name) {
    constexpr size_t max_length = 255;
    const auto is_allowed = [](char c) { return c >= ' ' && c <= '~' && c != ':'; };
    return !name.empty() && name.size() <= max_length && std::all_of(name.begin(), name.end(), is_allowed);
}

bool is_same_description(int a, int b) {
    constexpr int dupfd_query = 1027;  // F_DUPFD_QUERY, since Linux 6.10
    if (const int same = ::fcntl(a, dupfd_query, b); same >= 0) return same == 1;
    const pid_t self = ::getpid();
    if (const long order = ::syscall(SYS_kcmp, self, self, KCMP_FILE, a, b); order >= 0) return order == 0;
    // Docker refuses kcmp, so compare inodes. Eventfds and the like, which have no file type, all share one
    // inode.
    struct stat first {};
    struct stat second {};
    return ::fstat(a, &first) == 0 && ::fstat(b, &second) == 0 && (first.st_mode & S_IFMT) != 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino &&
           ::fcntl(a, F_GETFL) == ::fcntl(b, F_GETFL);
}

bool has_hung_up(int fd) {
    pollfd watched{fd, 0, 0};
    int unread = 0;
    return ::poll(&watched, 1, 0) > 0 && (::ioctl(fd, FIONREAD, &unread) < 0 || unread == 0);
}

}  // namespace

Result<> FdStore::add(const std::string& worker, std::string_view name, UniqueFd fd, size_t capacity,
                      bool polled) {
    std::vector<Stored>& stored = stored_[worker];
    const auto is_same = [&](const Stored& each) { return is_same_description(each.fd.get(), fd.get()); };
    if (std::any_of(stored.begin(), stored.end(), is_same)) return {};
    capacity = std::min(capacity, bounds::passed_descriptors);
    if (stored.size() >= capacity) drop_hung_up(worker);
    if (stored.size() >= capacity) {
        return failure(
            "cannot store another descriptor: fd_store allows {}; raise it, or remove one with "
            "FDSTOREREMOVE=1",
            capacity);
    }
    stored.push_back({std::string{is_descriptor_name(name) ? name : "stored"}, std::move(fd), polled});
    return {};
}

void FdStore::drop_hung_up(const std::string& worker) {
    const auto found = stored_.find(worker);
    if (found == stored_.end()) return;
    std::erase_if(found->second,
                  [](const Stored& each) { return each.polled && has_hung_up(each.fd.get()); });
}

void FdStore::remove(const std::string& worker, std::string_view name) {
    const auto found = stored_.find(worker);
    if (found == stored_.end()) return;
    std::erase_if(found->second, [&](const Stored& each) { return each.name == name; });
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
        if (::fcntl(each.fd, F_SETFD, FD_CLOEXEC) < 0) continue;
        stored_[each.worker].push_back({each.name, UniqueFd{each.fd}, each.polled});
    }
}

}  // namespace supd::process
