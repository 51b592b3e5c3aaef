#include "cgroups.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <thread>

#include "directories.hpp"
#include "own_cgroup.hpp"
#include "supd/base/text.hpp"
#include "supd/base/time.hpp"

namespace supd::process {
namespace {

constexpr std::string_view cgroup_prefix = "supd";
constexpr std::string_view limited_cgroup_prefix = "supd-limited";

// cgroup.kill needs Linux 5.14. It is atomic, so no process escapes by forking.
bool kill_cgroup(const std::string& directory) {
    return static_cast<bool>(write_cgroup_file(directory, "cgroup.kill", "1"));
}

// rmdir removes a cgroup together with its files, which cannot be unlinked.
bool remove_cgroup(const std::string& directory) {
    if (::rmdir(directory.c_str()) == 0 || errno != EBUSY) return true;
    for (const std::string& name : list_directory(directory))
        remove_cgroup(fmt::format("{}/{}", directory, name));
    return ::rmdir(directory.c_str()) == 0;
}

void destroy_cgroup(const std::string& directory) {
    if (remove_cgroup(directory) || !kill_cgroup(directory)) return;
    constexpr int tries = 100;
    for (int done = 0; done < tries && !remove_cgroup(directory); ++done) std::this_thread::sleep_for(5ms);
}

// The limits that runtimes read. 0 is none.
struct VisibleLimits {
    uint64_t memory_max = 0;
    uint64_t memory_high = 0;
    uint64_t cpu_quota = 0;  // in microseconds of each `cpu_period`

    static constexpr uint64_t cpu_period = 100'000;
    static constexpr uint64_t least_cpu_quota = 1000;

    static VisibleLimits of(const std::string& group) {
        const auto number = [](std::string_view text) { return parse_number<uint64_t>(text).value_or(0); };
        VisibleLimits limits{number(read_cgroup_file(group, "memory.max")),
                             number(read_cgroup_file(group, "memory.high"))};
        const std::string cpu = read_cgroup_file(group, "cpu.max");
        const std::vector<std::string_view> words = split(cpu, ' ');
        if (words.size() == 2 && number(words[0]) != 0 && number(words[1]) != 0)
            limits.cpu_quota = std::max(number(words[0]) * cpu_period / number(words[1]), least_cpu_quota);
        return limits;
    }

    // These hold from above in any case, so a failure loses no limit.
    void copy_to(const std::string& group) const {
        for (const auto& [file, value] :
             {std::pair{"memory.max", memory_max}, {"memory.high", memory_high}, {"cpu.max", cpu_quota}}) {
            if (value != 0) std::ignore = write_cgroup_file(group, file, std::to_string(value));
        }
    }
};

Result<> write_limits(const std::string& group, const FamilyLimits& limits, const VisibleLimits& outer) {
    outer.copy_to(group);
    Result<> written;
    const auto lower = [&](std::string_view file, uint64_t value, uint64_t outer_value) {
        if (written && value != 0 && (outer_value == 0 || value < outer_value))
            written = write_cgroup_file(group, file, std::to_string(value));
    };
    lower("memory.max", limits.memory_max, outer.memory_max);
    lower("cpu.max", limits.cpu_max * VisibleLimits::cpu_period / 1000, outer.cpu_quota);
    lower("pids.max", limits.processes_max, 0);
    if (!written || limits.memory_max == 0) return written;
    // With swap, a leak would never reach the limit. A kernel with no swap lacks the file.
    written = write_cgroup_file(group, "memory.swap.max", "0");
    if (!written && written.error().code != ENOENT) return written;
    // Or the worker would run on without the one process that the kernel has picked.
    return write_cgroup_file(group, "memory.oom.group", "1");
}

std::string last_component(const std::string& path) { return path.substr(path.rfind('/')) + '/'; }

}  // namespace

Result<std::unique_ptr<Cgroups>> Cgroups::create(const DaemonId& daemon_id) {
    const Result<std::string> own = delegated_cgroup();
    if (!own) return own.error();
    // With no socket, a directory that looks stale may belong to a living supd in another PID namespace.
    if (daemon_id.socket_hash != 0) {
        for (const std::string_view prefix : {cgroup_prefix, limited_cgroup_prefix}) {
            for (const std::string& stale : stale_directories(*own, prefix, daemon_id)) destroy_cgroup(stale);
        }
    }
    std::string directory = daemon_directory(*own, cgroup_prefix, daemon_id);
    if (::mkdir(directory.c_str(), cgroup_mode) < 0) {
        return errno_error("cannot make the cgroup {}", printable(directory));
    }
    return std::make_unique<Cgroups>(std::move(directory));
}

Cgroups::Cgroups(std::string directory)
    : directory_(std::move(directory)), own_(directory_.substr(0, directory_.rfind('/'))) {
    const size_t id = std::min(own_.size() + 1 + cgroup_prefix.size(), directory_.size());
    limited_directory_ = fmt::format("{}/{}{}", own_, limited_cgroup_prefix, directory_.substr(id));
    for (const std::string& name : list_directory(limited_directory_)) {
        if (const std::optional<Slot> slot = parse_number<Slot>(name)) limited_slots_.insert(*slot);
    }
}

Cgroups::~Cgroups() {
    destroy_cgroup(directory_);
    destroy_cgroup(limited_directory_);
    remove_leaf(own_);
}

Result<> Cgroups::pass_on_own_limits() {
    const VisibleLimits own = VisibleLimits::of(own_);
    const bool limits_memory = own.memory_max != 0 || own.memory_high != 0;
    Result<> enabled = limits_memory ? enable(Controller::memory) : Result<>{};
    if (enabled && own.cpu_quota != 0) enabled = enable(Controller::cpu);
    passes_on_limits_ = enabled && (limits_memory || own.cpu_quota != 0);
    return enabled;
}

Result<> Cgroups::enable(Controller controller) {
    if (enabled_.contains(controller)) return {};
    if (Result<> above = enable_controller(own_, controller); !above) return above;
    VisibleLimits::of(own_).copy_to(leaf_of(own_));  // `docker exec` puts its processes there
    if (::mkdir(limited_directory_.c_str(), cgroup_mode) < 0 && errno != EEXIST)
        return errno_error("cannot make the cgroup {}", printable(limited_directory_));
    Result<> enabled = write_cgroup_file(limited_directory_, "cgroup.subtree_control",
                                         fmt::format("+{}", name_of(controller)));
    if (enabled) enabled_.insert(controller);
    return enabled;
}

std::string Cgroups::group_of(Slot slot) const {
    return fmt::format("{}/{}", limited_slots_.contains(slot) ? limited_directory_ : directory_, slot);
}

Result<> Cgroups::make_limited_group(Slot slot, const FamilyLimits& limits, std::optional<int> nice) {
    limited_slots_.insert(slot);
    const std::string group = group_of(slot);
    if (!remove_cgroup(group)) {
        kill_cgroup(group);
        return Error{fmt::format("the cgroup {} still has processes", printable(group)), EAGAIN};
    }
    if (::mkdir(group.c_str(), cgroup_mode) < 0)
        return errno_error("cannot make the cgroup {}", printable(group));
    // With the cpu controller, a process's own nice value counts only within its cgroup.
    if (nice) std::ignore = write_cgroup_file(group, "cpu.weight.nice", std::to_string(*nice));
    return write_limits(group, limits, VisibleLimits::of(own_));
}

Result<UniqueFd> Cgroups::open_procs_file(Slot slot, const FamilyLimits& limits, std::optional<int> nice) {
    release(slot);  // after a spawn that has failed
    if (limits.any() || passes_on_limits_) {
        if (const Result<> made = make_limited_group(slot, limits, nice); !made) return made.error();
    }
    const std::string group = group_of(slot);
    const std::string procs = group + "/cgroup.procs";
    UniqueFd fd{::open(procs.c_str(), O_WRONLY | O_CLOEXEC)};
    if (!fd && errno == ENOENT && ::mkdir(group.c_str(), cgroup_mode) == 0) {
        fd.reset(::open(procs.c_str(), O_WRONLY | O_CLOEXEC));
    }
    if (!fd) return errno_error("cannot make the cgroup {}", printable(group));
    return fd;
}

std::optional<Slot> Cgroups::slot_of(std::string_view cgroup_path) const {
    for (const std::string& parent : {last_component(directory_), last_component(limited_directory_)}) {
        const size_t found = cgroup_path.find(parent);
        if (found == std::string_view::npos) continue;
        const std::string_view below = cgroup_path.substr(found + parent.size());
        return parse_number<Slot>(below.substr(0, below.find('/')));
    }
    return std::nullopt;
}

void Cgroups::kill(Slot slot) const { kill_cgroup(group_of(slot)); }

void Cgroups::release(Slot slot) {
    if (!limited_slots_.contains(slot)) return;
    remove_cgroup(group_of(slot));
    limited_slots_.erase(slot);
}

std::string Cgroups::limited_name(Slot slot) const {
    return fmt::format("{}{}/", last_component(limited_directory_), slot);
}

std::optional<OomEvents> Cgroups::oom_events(Slot slot) const {
    if (!limited_slots_.contains(slot)) return std::nullopt;
    const std::string group = group_of(slot);
    const std::string events = read_cgroup_file(group, "memory.events");
    if (events.empty()) return std::nullopt;
    return OomEvents{counter_in(events, "oom_kill"), read_cgroup_file(group, "memory.oom.group") == "1",
                     counter_in(events, "oom") > 0};
}

}  // namespace supd::process
