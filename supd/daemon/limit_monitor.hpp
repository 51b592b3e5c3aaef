#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "saved_processes.hpp"
#include "supd/loop/blocking_call.hpp"
#include "supd/process/families.hpp"
#include "supd/process/forked_call.hpp"

namespace supd::daemon {

// `memory_max`, `cpu_max` and `processes_max`. It leaves to the kernel what that can enforce, measures the
// memory of the other families, and warns of what does not hold.
class LimitMonitor {
public:
    struct Dependencies {
        loop::Loop& loop;
        logs::Logs& logs;
        process::Families& families;
        bool is_supervisor_process;
        std::function<bool(Slot)> is_executing;
        std::function<void(Slot, uint64_t bytes)> exceeded;
    };

    explicit LimitMonitor(Dependencies uses);

    // For a process of this worker that is about to be spawned.
    process::FamilyLimits limits_for_kernel(const spec::Child& worker);
    // After the spawn, and after an upgrade or a recovery.
    void add(Slot slot, const spec::Child& worker);
    void remove(Slot slot);

private:
    struct Watched {
        uint64_t serial = 0;  // tells it from a later family in the same slot
        std::string worker;
        uint64_t memory_max = 0;
        bool is_measured = false;
        std::string cgroup;  // set for as long as supd checks that the family has stayed in it
        Time checked_until{};
    };

    struct Sample {
        Slot slot = 0;
        Watched watched;
        std::function<std::vector<pid_t>()> find_members;
        std::vector<pid_t> members;
        uint64_t bytes = 0;
        bool has_left_cgroup = false;
    };
    using Samples = std::vector<Sample>;

    void take_samples();
    void judge(Samples samples);
    void measure_exactly(const Samples& samples);
    Watched* find(const Sample& sample);

    Dependencies uses_;
    std::map<Slot, Watched> watched_;
    uint64_t last_serial_ = 0;
    std::set<std::string> warned_;        // the workers that have had their start, and so any warning
    std::set<std::string> seen_leaving_;  // those whose leaving of a cgroup has been logged
    loop::Timer timer_;
    loop::BlockingCall sampling_;
    bool is_sampling_ = false;
    std::unique_ptr<process::ForkedCall> measuring_;
};

}  // namespace supd::daemon
