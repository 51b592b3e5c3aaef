#include "supd/spec/tree.hpp"

#include <algorithm>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"

namespace supd::spec {
namespace {

// Compares every field but the `ignored` ones, which are members of `a`.
template <HasFields T, typename... Members>
bool equal_except(const T& a, const T& b, const Members&... ignored) {
    bool equal = true;
    for_each_field_pair(a, b, [&](std::string_view, const auto& in_a, const auto& in_b) {
        const void* address = &in_a;
        equal = equal && (((address == &ignored) || ...) || in_a == in_b);
    });
    return equal;
}

}  // namespace

Tree empty_tree() {
    Child root{.name = "root", .shutdown = {forever}, .supervisor = std::make_shared<Supervisor>()};
    return {.root = std::make_shared<Child>(std::move(root)),
            .defaults = std::make_shared<Child>(Child{.worker = std::make_shared<Worker>()})};
}

std::optional<std::string> name_problem(std::string_view name) {
    if (name.empty()) return "it is empty";
    if (name.size() > bounds::name_bytes)
        return fmt::format("it is longer than {} bytes", bounds::name_bytes);
    if (name.find('@') != std::string_view::npos) return R"("@" is reserved for pool instances)";
    if (name.find('/') != std::string_view::npos) return R"("/" is reserved for supervisor processes)";
    if (printable(name) != name || name.find('\t') != std::string_view::npos)
        return "it has a control character";
    if (trim(name) != name) return "it begins or ends with a space";
    if (name.front() == '-') return R"(it begins with "-", as an option does)";
    if (name == "." || name == "..") return "it could not name a directory";
    return std::nullopt;
}

uint32_t intensity_of(const Supervisor& supervisor, size_t instances) {
    constexpr uint32_t default_intensity = 5;
    const size_t shares = supervisor.is_pool() ? std::max<size_t>(instances, 1) : 1;
    return supervisor.intensity.value_or(default_intensity * shares);
}

Duration backoff_delay(const Backoff& backoff, uint32_t earlier_restarts) {
    if (earlier_restarts == 0 || backoff.min == Duration::zero()) return Duration::zero();
    Duration delay = backoff.min;
    for (; earlier_restarts > 1 && delay < backoff.max; --earlier_restarts) delay = sum(delay, delay);
    return std::min(delay, backoff.max);
}

Duration stepped_delay(Duration step, uint32_t retry) {
    return step != Duration::zero() && retry > forever / step ? forever : retry * step;
}

size_t size_of(const Child& child) {
    if (!child.supervisor) return 1;
    size_t below = 0;
    for (const ChildPtr& each : child.supervisor->children) below += size_of(*each);
    if (child.is_pool()) below *= child.supervisor->instances;
    return std::min(below, bounds::children) + 1;
}

Duration longest_stop(const Child& child, const std::function<bool(const Child&)>& counts) {
    if (child.shutdown.brutal_kill) return Duration::zero();
    if (!child.supervisor) return !counts || counts(child) ? child.shutdown.timeout : Duration::zero();
    Duration total = Duration::zero();
    for (const ChildPtr& each : child.supervisor->children) {
        const Duration own = longest_stop(*each, counts);
        total = child.supervisor->stops_in_parallel() ? std::max(total, own) : sum(total, own);
    }
    return std::min(total, child.shutdown.timeout);
}

std::vector<std::pair<std::string_view, const Command*>> commands_of(const Child& worker) {
    const Worker& keys = *worker.worker;
    std::vector<std::pair<std::string_view, const Command*>> commands{
        {"command", &worker.command},
        {"stop_command", &keys.stop_command},
        {"reload_command", &keys.reload_command},
        {"before_start", &keys.before_start},
        {"after_exit", &keys.after_exit},
        {"on_down", &keys.on_down.command}};
    if (keys.health) commands.emplace_back("health", &keys.health->probe.command);
    if (!keys.health || keys.health->probe != keys.ready.probe)
        commands.emplace_back("ready", &keys.ready.probe.command);
    std::erase_if(commands, [](const auto& each) { return each.second->argv.empty(); });
    return commands;
}

bool same_process(const Child& before, const Child& after) {
    return before.worker && after.worker && before.command == after.command &&
           before.worker->exec_context == after.worker->exec_context &&
           before.worker->receives_messages() == after.worker->receives_messages();
}

// supd must not expect of the run what it was not set up for.
bool finishes_its_run(const Child& before, const Child& after) {
    return before.is_scheduled() && after.is_scheduled() &&
           before.worker->exec_context.watchdog == after.worker->exec_context.watchdog &&
           before.worker->exec_context.pid_file == after.worker->exec_context.pid_file &&
           before.worker->receives_messages() == after.worker->receives_messages();
}

bool same_policy(const Child& before, const Child& after) {
    if (!equal_except(before, after, before.name, before.command, before.worker, before.supervisor))
        return false;
    if (before.worker && after.worker) return *before.worker == *after.worker;
    if (!before.supervisor || !after.supervisor) return false;
    const Supervisor& old = *before.supervisor;
    return equal_except(old, *after.supervisor, old.children, old.instances);
}

}  // namespace supd::spec
