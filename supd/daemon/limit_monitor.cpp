#include "limit_monitor.hpp"

#include <thread>

#include "supd/base/text.hpp"
#include "supd/process/memory_use.hpp"

namespace supd::daemon {
namespace {

constexpr Duration sample_interval = 1s;

// `su` and its like move a worker to another cgroup as it starts, once the user's service manager is up.
constexpr Duration time_to_leave_cgroup = 60s;

// Until its exec, the child of a vfork shows all of its parent's memory as its own.
constexpr Duration time_for_exec = 50ms;

process::FamilyLimits limits_of(const spec::Child& worker) {
    const spec::ExecContext& exec = worker.worker->exec_context;
    return {exec.memory_max, exec.cpu_max, exec.processes_max};
}

// A reload that adds another of the keys calls for a warning of its own.
std::string warning_key(const spec::Child& worker) {
    const process::FamilyLimits limits = limits_of(worker);
    return fmt::format("{} {} {} {}", worker.name, limits.memory_max != 0, limits.cpu_max != 0,
                       limits.processes_max != 0);
}

}  // namespace

LimitMonitor::LimitMonitor(Dependencies uses)
    : uses_(std::move(uses)), timer_(uses_.loop, [this] { take_samples(); }) {}

process::FamilyLimits LimitMonitor::limits_for_kernel(const spec::Child& worker) {
    using process::Controller;
    process::FamilyLimits limits = limits_of(worker);
    if (!limits.any()) return limits;
    std::map<std::string, std::vector<std::string>> keys_by_cause;
    if (limits.memory_max != 0 && !uses_.families.enable(Controller::memory)) {
        limits.memory_max = 0;
        if (!uses_.families.can_list_members())
            keys_by_cause["supd has no cgroup, and no /proc to measure it by; mount /proc"] = {"memory_max"};
    }
    const auto keep_if_enabled = [&](uint32_t& limit, Controller controller, const char* key) {
        const Result<> enabled = limit != 0 ? uses_.families.enable(controller) : Result<>{};
        if (enabled) return;
        limit = 0;
        const std::string cause =
            uses_.is_supervisor_process
                ? "a supervisor process has no cgroup to divide; limit the whole supervisor"
                : enabled.error().message;
        keys_by_cause[cause].emplace_back(key);
    };
    keep_if_enabled(limits.cpu_max, Controller::cpu, "cpu_max");
    keep_if_enabled(limits.processes_max, Controller::pids, "processes_max");
    if (keys_by_cause.empty() || !warned_.insert(warning_key(worker)).second) return limits;
    for (const auto& [cause, keys] : keys_by_cause) {
        uses_.logs.log(fmt::format("warning: {} {} not hold for {}, as {}", list_in_words(keys),
                                   keys.size() == 1 ? "does" : "do", worker.name, cause));
    }
    return limits;
}

void LimitMonitor::add(Slot slot, const spec::Child& worker) {
    const process::FamilyLimits limits = limits_of(worker);
    if (!limits.any()) return;
    std::string cgroup = uses_.families.limited_cgroup(slot);
    if (cgroup.empty()) warned_.insert(warning_key(worker));  // perhaps by an earlier daemon
    const std::optional<process::OomEvents> in_kernel = uses_.families.oom_events(slot);
    const bool is_measured = limits.memory_max != 0 && !(in_kernel && in_kernel->has_memory_max);
    if ((!is_measured && cgroup.empty()) || !uses_.families.can_list_members()) return;
    watched_[slot] = {++last_serial_, worker.name,       limits.memory_max,
                      is_measured,    std::move(cgroup), loop::now() + time_to_leave_cgroup};
    if (!timer_.is_running()) timer_.start(sample_interval);
}

void LimitMonitor::remove(Slot slot) {
    if (watched_.erase(slot) > 0 && watched_.empty()) timer_.stop();
}

LimitMonitor::Watched* LimitMonitor::find(const Sample& sample) {
    const auto found = watched_.find(sample.slot);
    return found != watched_.end() && found->second.serial == sample.watched.serial ? &found->second
                                                                                    : nullptr;
}

void LimitMonitor::take_samples() {
    timer_.start(sample_interval);
    if (std::exchange(is_sampling_, true)) return;
    uses_.families.look_for_orphans();
    Samples samples;
    for (const auto& [slot, watched] : watched_) {
        // Until its exec it is in supd's memory.
        if (!uses_.is_executing(slot)) samples.push_back({slot, watched, uses_.families.member_finder(slot)});
    }
    const auto sample_all = [samples = std::move(samples)]() mutable -> Result<Samples> {
        for (Sample& each : samples) {
            each.members = each.find_members();
            each.has_left_cgroup = !each.watched.cgroup.empty() &&
                                   process::any_outside_cgroup(each.members, each.watched.cgroup);
            if (each.watched.is_measured) each.bytes = process::memory_at_most(each.members);
        }
        return std::move(samples);
    };
    sampling_ = loop::BlockingCall::start(uses_.loop, sample_all, [this](Result<Samples> taken) {
        is_sampling_ = false;
        if (taken) judge(std::move(*taken));
    });
}

void LimitMonitor::judge(Samples samples) {
    Samples doubtful;
    for (Sample& sample : samples) {
        Watched* watched = find(sample);
        if (watched == nullptr) continue;
        if (sample.has_left_cgroup) {
            watched->is_measured = watched->memory_max != 0;
            if (seen_leaving_.insert(watched->worker).second) {
                uses_.logs.log(fmt::format(
                    "warning: a process of {} has left its cgroup, so the kernel's limits do not hold for "
                    "it{}; "
                    "if it runs su, set user instead",
                    watched->worker, watched->is_measured ? ", and supd measures its memory" : ""));
            }
        }
        if (sample.has_left_cgroup || loop::now() >= watched->checked_until) watched->cgroup.clear();
        if (!watched->is_measured && watched->cgroup.empty()) remove(sample.slot);
        if (sample.bytes <= sample.watched.memory_max) continue;
        if (sample.members.size() == 1) {
            uses_.exceeded(sample.slot, sample.bytes);
        } else {
            doubtful.push_back(std::move(sample));
        }
    }
    if (!doubtful.empty() && !measuring_) measure_exactly(doubtful);
}

void LimitMonitor::measure_exactly(const Samples& samples) {
    const pid_t daemon = ::getpid();
    const auto measure = [&]() -> Result<std::string> {
        const bool is_copy = ::getpid() != daemon;  // it is not if no process could be had
        if (is_copy) std::this_thread::sleep_for(time_for_exec);
        std::string sizes;
        for (const Sample& each : samples)
            sizes += fmt::format("{} ", process::memory_used(each.members, is_copy));
        return sizes;
    };
    measuring_ = std::make_unique<process::ForkedCall>(
        uses_.loop, "measure memory", measure, [this, samples](const Result<std::string>& sizes) {
            const std::unique_ptr<process::ForkedCall> finished = std::move(measuring_);
            if (!sizes) return uses_.logs.log("warning: " + sizes.error().message);
            const std::vector<std::string_view> words = split(*sizes, ' ');
            for (size_t index = 0; index < samples.size(); ++index) {
                const uint64_t bytes = parse_number<uint64_t>(words.at(index)).value_or(0);
                const Watched* watched = find(samples[index]);
                if (watched != nullptr && bytes > watched->memory_max)
                    uses_.exceeded(samples[index].slot, bytes);
            }
        });
}

}  // namespace supd::daemon
