#include "supd/process/oom_counter.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <array>

#include "own_cgroup.hpp"

namespace supd::process {
namespace {

// From the kill until the exit, in which the kernel frees the victim's memory.
constexpr Duration longest_death = 2s;

// memory.events also changes whenever the page cache fills the limit, which can be a hundred times a second.
constexpr Duration pause_after_change = 1s;

// The nearest cgroup that has the file, from `path` upwards. A container may see only its own, at `mount`.
std::string cgroup_with(std::string_view file, std::string_view mount, std::string path) {
    for (; !path.empty(); path.resize(path.size() > 1 ? std::max<size_t>(path.rfind('/'), 1) : 0)) {
        std::string directory = fmt::format("{}{}", mount, path);
        if (::access(fmt::format("{}/{}", directory, file).c_str(), R_OK) == 0) return directory;
        if (!path.starts_with('/')) break;
    }
    return {};
}

}  // namespace

OomCounter::OomCounter(loop::Loop& loop)
    : loop_(loop), pause_(loop, [this] {
          read_count();
          watch_.set_interest(interest_);
      }) {}

void OomCounter::open() {
    const std::string v1_path = cgroup_of(::getpid(), "memory");
    const std::string_view name = v1_path.empty() ? "memory.events" : "memory.oom_control";
    const std::string directory = v1_path.empty() ? cgroup_with(name, "/sys/fs/cgroup", own_cgroup_path())
                                                  : cgroup_with(name, "/sys/fs/cgroup/memory", v1_path);
    if (directory.empty()) return;
    file_.reset(::open(fmt::format("{}/{}", directory, name).c_str(), O_RDONLY | O_CLOEXEC));
    if (!file_) return;
    read_count();
    unclaimed_ = 0;
    if (v1_path.empty()) return watch(file_.get(), loop::changed);
    UniqueFd event{::eventfd(0, EFD_CLOEXEC)};
    if (!write_cgroup_file(directory, "cgroup.event_control", fmt::format("{} {}", event.get(), file_.get())))
        return;
    v1_event_ = std::move(event);
    watch(v1_event_.get(), loop::readable);
}

// Without a watch, a rise is seen only at the next claim, and counts as new then.
void OomCounter::watch(int fd, loop::Interest interest) {
    interest_ = interest;
    auto made = loop::Watch::create(loop_, fd, interest, [this](unsigned) {
        if (eventfd_t ignored = 0; v1_event_) ::eventfd_read(v1_event_.get(), &ignored);
        read_count();
        watch_.set_interest(loop::none);
        pause_.start(pause_after_change);
    });
    if (made) watch_ = std::move(*made);
}

void OomCounter::read_count() {
    std::array<char, 512> text{};
    if (!file_ || ::pread(file_.get(), text.data(), text.size() - 1, 0) <= 0) return;
    const uint64_t count = counter_in(text.data(), "oom_kill");
    const Time now = loop::now();
    if (now - rose_at_ > longest_death) unclaimed_ = 0;
    if (count <= count_) return;
    unclaimed_ += count - std::exchange(count_, count);
    rose_at_ = now;
}

bool OomCounter::claim(uint64_t kills) {
    read_count();
    return std::exchange(unclaimed_, unclaimed_ - std::min(unclaimed_, kills)) > 0;
}

}  // namespace supd::process
