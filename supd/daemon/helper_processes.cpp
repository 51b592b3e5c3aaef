#include "helper_processes.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "supd/base/escapes.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"

namespace supd::daemon {
namespace {

bool is_still_wanted(const SavedHelper& helper, const engine::State& state) {
    switch (helper.role) {
    case HelperRole::stop_command:
        return node_of(state, helper.run) != nullptr && state.stop_commands.contains(helper.run.node);
    case HelperRole::before_start:
        return runs_before_start(state, helper.run) || state.unkillable.by_run.contains(helper.run);
    case HelperRole::after_exit: {
        const auto found = state.hooks.after_exits.find(helper.worker);
        return found != state.hooks.after_exits.end() && found->second.run == helper.run;
    }
    case HelperRole::none:
    case HelperRole::query:
    case HelperRole::on_failure:
    case HelperRole::on_down: break;
    }
    return true;
}

Preparation::Scope scope_of(HelperRole role) {
    if (role == HelperRole::query) return Preparation::Scope::environment;
    return role == HelperRole::before_start ? Preparation::Scope::directories : Preparation::Scope::output;
}

}  // namespace

struct HelperProcesses::Helper {
    static constexpr size_t answer_bytes = 400;
    static constexpr size_t end_bytes = 2000;

    SavedHelper saved;
    Answered answered;
    loop::Timeout timer;
    Tried tried;
    Time spawned_at{};
    std::unique_ptr<Preparation> preparation;
    bool has_process = false;
    bool has_timed_out = false;
    std::string memory_problem;
    Keep keep = Keep::start;
    std::string answer;
    UniqueFd output;
    loop::Watch watch;

    Result<> capture_output(loop::Loop& loop, process::Launch& launch, ChildEnds& child_ends) {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) < 0) return errno_error("cannot make a pipe");
        output.reset(ends[0]);
        child_ends.emplace_back(ends[1]);
        auto made = loop::Watch::create(loop, ends[0], loop::readable, [this](unsigned) { read_answer(); });
        if (!made) return made.error();
        watch = std::move(*made);
        launch.descriptors.push_back({STDOUT_FILENO, ends[1]});
        launch.descriptors.push_back({STDERR_FILENO, ends[1]});
        return {};
    }

    bool read_answer() {
        std::array<char, 4096> part;
        const ssize_t count = ::read(output.get(), part.data(), part.size());
        if (count == 0) watch = {};
        if (count <= 0) return false;
        answer.append(part.data(), static_cast<size_t>(count));
        if (keep == Keep::start) answer.resize(std::min(answer.size(), answer_bytes));
        if (answer.size() > end_bytes) answer.erase(0, answer.size() - end_bytes);
        return true;
    }

    // No more than a pipe holds, since a process that it has left behind may write for ever.
    void read_rest() {
        constexpr int reads_of_full_pipe = 16;
        for (int left = reads_of_full_pipe; left > 0 && read_answer();) --left;
    }

    Result<std::string> outcome(const process::Exit& exit) const {
        std::string text{trim(answer)};
        if (exit.signal == 0 && exit.code == 0 && memory_problem.empty()) return text;
        const std::string how = !memory_problem.empty() ? memory_problem
                                : has_timed_out         ? "no end within " + format_duration(saved.timeout)
                                : exit.signal != 0      ? "killed by signal " + signal_name(exit.signal)
                                                        : fmt::format("exit status {}", exit.code);
        std::string plain;
        move_plain_text(text, plain);
        if (plain.empty()) return Error{how};
        if (keep == Keep::start) return failure("{}: {}", how, printable(plain));
        std::string message = how + ". Its last output:";
        for (const std::string_view line : split(plain, '\n')) message += "\n  " + printable(line);
        return Error{message};
    }
};

class HelperProcesses::CancelOnDrop : public probes::PendingOperation {
public:
    CancelOnDrop(HelperProcesses& helpers, uint32_t key) : helpers_(helpers), key_(key) {}
    ~CancelOnDrop() override { helpers_.cancel(key_); }
    Time waiting_since() const override { return helpers_.waiting_since(key_); }

private:
    HelperProcesses& helpers_;
    uint32_t key_;
};

HelperProcesses::HelperProcesses(loop::Loop& loop, JournalFiles& journal, Launcher& launcher,
                                 Processes& processes, Handlers handlers)
    : loop_(loop),
      journal_(journal),
      launcher_(launcher),
      processes_(processes),
      handlers_(std::move(handlers)) {}

HelperProcesses::~HelperProcesses() {
    for (const auto& [key, helper] : helpers_) {
        if (helper->has_process) processes_.families.kill(helper->saved.slot);
    }
}

HelperProcesses::Handle HelperProcesses::query(const engine::Subject& worker, const spec::Command& command,
                                               Answered answered, Keep keep) {
    const uint32_t key = add({.role = HelperRole::query}, std::move(answered));
    helpers_.at(key)->keep = keep;
    prepare(key, worker, command, {});
    return std::make_unique<CancelOnDrop>(*this, key);
}

Result<HelperProcesses::Handle> HelperProcesses::query(process::Launch launch, Duration timeout,
                                                       Answered answered) {
    const uint32_t key =
        add({.role = HelperRole::query, .timeout = timeout, .deadline = after(loop::now(), timeout)},
            std::move(answered));
    Handle handle = std::make_unique<CancelOnDrop>(*this, key);
    if (const Result<> spawned = spawn(key, std::move(launch), nullptr); !spawned) return spawned.error();
    return handle;
}

void HelperProcesses::run_hook(HelperRole role, const engine::Subject& worker, const spec::Command& command,
                               Duration timeout, Tried tried, std::vector<process::EnvVariable> variables) {
    const uint32_t key = add({role, worker.run, worker.name, timeout, after(loop::now(), timeout)}, nullptr);
    helpers_.at(key)->tried = std::move(tried);
    prepare(key, worker, command, std::move(variables));
}

Result<> HelperProcesses::run(SavedHelper saved, process::Launch launch, const engine::Subject& worker) {
    const uint32_t key = add(std::move(saved), nullptr);
    Result<> spawned = spawn(key, std::move(launch), &worker);
    if (!spawned) cancel(key);
    return spawned;
}

uint32_t HelperProcesses::add(SavedHelper saved, Answered answered) {
    const uint32_t key = ++last_key_;
    if (saved.role > HelperRole::query && saved.role != HelperRole::on_down)
        awaited_[{saved.run, saved.role}] = key;
    std::unique_ptr<Helper> helper{
        new Helper{std::move(saved), std::move(answered), {loop_, [this, key] { timed_out(key); }}}};
    helper->timer.move_to(helper->saved.deadline);
    helpers_.emplace(key, std::move(helper));
    return key;
}

void HelperProcesses::prepare(uint32_t key, const engine::Subject& worker, const spec::Command& command,
                              std::vector<process::EnvVariable> variables) {
    Helper& helper = *helpers_.at(key);
    helper.preparation = launcher_.prepare_helper(
        worker, command, scope_of(helper.saved.role), std::move(variables),
        [this, key, worker](Result<process::Launch> launch) {
            const std::unique_ptr<Preparation> holds_files = std::move(helpers_.at(key)->preparation);
            spawn_tried(key, launch ? spawn(key, std::move(*launch), &worker) : launch.error());
        });
}

void HelperProcesses::spawn_tried(uint32_t key, const Result<>& spawned) {
    Helper& helper = *helpers_.at(key);
    const Tried tried = std::exchange(helper.tried, nullptr);
    if (!spawned) {
        if (tried && helper.saved.role != HelperRole::stop_command && spawned.error().is_shortage())
            drop_role(helper);
        exec_failed(key, spawned.error());
    }
    if (tried) tried(spawned);
}

// Only a query can do without a `worker`.
Result<> HelperProcesses::spawn(uint32_t key, process::Launch launch, const engine::Subject* worker) {
    Helper& helper = *helpers_.at(key);
    helper.spawned_at = loop::now();
    helper.saved.deadline = after(helper.spawned_at, helper.saved.timeout);
    helper.timer.move_to(helper.saved.deadline);
    record::Spawning record;
    ChildEnds ends;
    if (helper.saved.role == HelperRole::query || worker == nullptr) {
        if (Result<> captured = helper.capture_output(loop_, launch, ends); !captured) return captured;
    } else {
        const Result<OutputStreams> streams = launcher_.connect_output(*worker, launch, ends);
        if (!streams) return streams.error();
        record.streams = launcher_.describe(*streams);
        helper.saved.output = streams->out;
        helper.saved.error_output = streams->error;
    }
    record.owner = helper.saved;
    const Result<Started> started = processes_.spawn(*this, key, std::move(launch), std::move(record),
                                                     worker != nullptr ? worker->spec.get() : nullptr);
    if (!started) return started.error();
    helper.saved.slot = started->slot;
    helper.has_process = true;
    return {};
}

Time HelperProcesses::waiting_since(uint32_t key) const {
    const Helper& helper = *helpers_.at(key);
    const bool waits_for_supd = helper.preparation ? helper.preparation->waits_for_supd()
                                                   : processes_.has_unreported_exit(helper.saved.slot);
    return waits_for_supd ? loop::now() : helper.spawned_at;
}

bool HelperProcesses::hook_waits_for_supd(engine::Run run, HelperRole role) const {
    const auto found = awaited_.find({run, role});
    if (found == awaited_.end()) return false;
    const Helper& helper = *helpers_.at(found->second);
    return helper.preparation && helper.preparation->waits_for_supd();
}

void HelperProcesses::timed_out(uint32_t key) {
    Helper& helper = *helpers_.at(key);
    if (helper.preparation && helper.preparation->waits_for_supd())
        return helper.timer.start(helper.saved.timeout);
    if (helper.preparation) return spawn_tried(key, helper.preparation->hang_error());
    helper.has_timed_out = true;
    if (!processes_.cancel_execution(helper.saved.slot)) processes_.families.kill(helper.saved.slot);
}

void HelperProcesses::cancel_hook(engine::Run run, HelperRole role) {
    if (has_hook(run, role)) cancel(awaited_.at({run, role}));
}

void HelperProcesses::end_hook(engine::Run run, HelperRole role, int signal) {
    if (!has_hook(run, role)) return;
    const uint32_t key = awaited_.at({run, role});
    const Helper& helper = *helpers_.at(key);
    if (helper.preparation) return spawn_tried(key, helper.preparation->hang_error());
    const Slot slot = helper.saved.slot;
    if (processes_.cancel_execution(slot)) return;
    signal == SIGKILL ? processes_.families.kill(slot) : processes_.families.signal_all(slot, signal);
}

HelperRole HelperProcesses::drop_role(Helper& helper) {
    awaited_.erase({helper.saved.run, helper.saved.role});
    return std::exchange(helper.saved.role, HelperRole::none);
}

void HelperProcesses::cancel(uint32_t key) {
    const auto found = helpers_.find(key);
    if (found == helpers_.end()) return;
    Helper& helper = *found->second;
    if (drop_role(helper) == HelperRole::none) return;
    helper.has_process ? processes_.families.kill(helper.saved.slot) : remove(key);
}

void HelperProcesses::report(Helper& helper, Result<std::string> outcome, bool was_run) {
    const SavedHelper saved = helper.saved;
    drop_role(helper);
    helper.timer.stop();
    if (saved.role == HelperRole::none) return;
    if (saved.role == HelperRole::query) return std::exchange(helper.answered, nullptr)(std::move(outcome));
    handlers_.hook_finished(saved, outcome ? Result<>{} : outcome.error(), was_run);
}

void HelperProcesses::remove(uint32_t key) {
    const auto entry = helpers_.extract(key);
    if (entry.mapped()->has_process) journal_.record(record::HelperExited{entry.mapped()->saved.slot, false});
    handlers_.helper_gone();
}

void HelperProcesses::exec_failed(uint32_t key, const Error& error) {
    report(*helpers_.at(key), error, false);
    remove(key);
}

void HelperProcesses::main_exited(uint32_t key, const process::Exit& exit, bool family_remains) {
    Helper& helper = *helpers_.at(key);
    if (helper.output) helper.read_rest();
    const engine::OomKill oom_kill = processes_.take_oom_kill(helper.saved.slot, exit);
    if (oom_kill == engine::OomKill::memory_max) helper.memory_problem = "it went over memory_max";
    if (oom_kill == engine::OomKill::outer_limit)
        helper.memory_problem = "it ran out of memory (an OOM kill)";
    report(helper, helper.outcome(exit), true);
    if (!family_remains) return remove(key);
    journal_.record(record::HelperExited{helper.saved.slot, true});
    processes_.families.kill(helper.saved.slot);
}

void HelperProcesses::memory_exceeded(uint32_t key, uint64_t bytes) {
    Helper& helper = *helpers_.at(key);
    helper.memory_problem = fmt::format("it used {}, which is over memory_max", format_size(bytes));
    processes_.families.kill(helper.saved.slot);
}

std::vector<SavedHelper> HelperProcesses::save() const {
    std::vector<SavedHelper> saved;
    for (const auto& [key, helper] : helpers_) {
        if (helper->has_process) saved.push_back(helper->saved);
    }
    return saved;
}

void HelperProcesses::restore(const SavedHelper& saved) {
    const uint32_t key = add(saved, nullptr);
    Helper& helper = *helpers_.at(key);
    helper.has_process = true;
    // Whoever asked is gone, and its successor asks again.
    if (saved.role == HelperRole::query) helper.saved.role = HelperRole::none;
    processes_.claim(saved.slot, *this, key);
}

void HelperProcesses::resume_limits(const engine::State& state) {
    for (const auto& [key, helper] : helpers_) {
        const engine::NodeId id = engine::find(state, helper->saved.worker);
        if (helper->has_process && helper->saved.role != HelperRole::on_failure && id != engine::no_node &&
            state.nodes[id].spec->worker)
            processes_.limits.add(helper->saved.slot, *state.nodes[id].spec);
    }
}

void HelperProcesses::cancel_unwanted(const engine::State& state) {
    for (const auto& [key, helper] : helpers_) {
        const SavedHelper& saved = helper->saved;
        if (!is_still_wanted(saved, state)) drop_role(*helper);
        if (saved.role == HelperRole::none && helper->has_process) processes_.families.kill(saved.slot);
    }
}

}  // namespace supd::daemon
