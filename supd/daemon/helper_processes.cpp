#include "helper_processes.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"

namespace supd::daemon {

struct HelperProcesses::Helper {
    static constexpr size_t answer_bytes = 400;

    process::Families& families;
    Slot slot = 0;
    Finished finished;
    Purpose purpose = Purpose::effect;
    Duration timeout{};
    bool timed_out = false;
    std::optional<loop::Timer> timer;
    std::string answer;
    UniqueFd output;
    loop::Watch watch;

    void read_answer() {
        std::array<char, 4096> part;
        const ssize_t count = ::read(output.get(), part.data(), part.size());
        if (count == 0) watch = {};
        if (count <= 0) return;
        answer.append(part.data(), std::min(static_cast<size_t>(count), answer_bytes - answer.size()));
    }

    Result<std::string> outcome(const process::Exit& exit) const {
        std::string text{trim(answer)};
        if (exit.signal == 0 && exit.code == 0) return text;
        const std::string how = timed_out          ? "no end within " + format_duration(timeout)
                                : exit.signal != 0 ? "killed by signal " + signal_name(exit.signal)
                                                   : fmt::format("exit status {}", exit.code);
        return Error{text.empty() ? how : fmt::format("{}: {}", how, printable(text))};
    }
};

class HelperProcesses::KillOnDrop : public probes::PendingOperation {
public:
    explicit KillOnDrop(const std::shared_ptr<Helper>& helper) : helper_(helper) {}
    ~KillOnDrop() override {
        const auto helper = helper_.lock();
        if (helper && std::exchange(helper->finished, nullptr)) helper->families.kill(helper->slot);
    }

private:
    std::weak_ptr<Helper> helper_;
};

HelperProcesses::HelperProcesses(loop::Loop& loop, Processes& processes, loop::Callback helper_gone)
    : loop_(loop), processes_(processes), helper_gone_(std::move(helper_gone)) {}

HelperProcesses::~HelperProcesses() { kill_all(); }

Result<HelperProcesses::Handle> HelperProcesses::run(Purpose purpose, process::Launch launch,
                                                     Duration timeout, Finished finished) {
    const auto helper = start(purpose, std::move(launch), timeout, std::move(finished));
    if (!helper) return helper.error();
    return Handle{std::make_unique<KillOnDrop>(*helper)};
}

Result<> HelperProcesses::run_detached(process::Launch launch, Duration timeout, Finished finished) {
    const auto helper = start(Purpose::effect, std::move(launch), timeout, std::move(finished));
    return helper ? Result<>{} : helper.error();
}

Result<std::shared_ptr<HelperProcesses::Helper>> HelperProcesses::start(Purpose purpose,
                                                                        process::Launch launch,
                                                                        Duration timeout, Finished finished) {
    std::shared_ptr<Helper> helper{new Helper{processes_.families, 0, std::move(finished), purpose, timeout}};

    UniqueFd write_end;
    if (purpose == Purpose::query) {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) < 0) return errno_error("cannot make a pipe");
        helper->output.reset(ends[0]);
        write_end.reset(ends[1]);
        auto watch = loop::Watch::create(loop_, ends[0], loop::readable,
                                         [self = helper.get()](unsigned) { self->read_answer(); });
        if (!watch) return watch.error();
        helper->watch = std::move(*watch);
        launch.descriptors.push_back({STDOUT_FILENO, ends[1]});
        launch.descriptors.push_back({STDERR_FILENO, ends[1]});
    }
    launch.parent_death_signal = SIGKILL;
    const Result<Started> started = processes_.spawn(*this, ++last_key_, std::move(launch));
    if (!started) return started.error();
    helper->slot = started->slot;
    helper->timer.emplace(loop_, [self = helper.get()] {
        self->timed_out = true;
        self->families.kill(self->slot);
    });
    helper->timer->start(timeout);
    helpers_.emplace(last_key_, helper);
    return helper;
}

void HelperProcesses::main_exited(uint32_t key, const process::Exit& exit, bool family_remains) {
    const std::shared_ptr<Helper> helper = helpers_.at(key);
    helper->timer.reset();
    if (helper->output) helper->read_answer();
    if (family_remains) processes_.families.kill(helper->slot);
    const Finished finished = std::exchange(helper->finished, nullptr);
    if (finished) finished(helper->outcome(exit));
    if (!family_remains) family_exited(key);
}

void HelperProcesses::family_exited(uint32_t key) {
    helpers_.erase(key);
    helper_gone_();
}

void HelperProcesses::kill_all() {
    for (const auto& [key, helper] : helpers_) processes_.families.kill(helper->slot);
}

bool HelperProcesses::has_only_queries() const {
    return std::ranges::all_of(helpers_,
                               [](const auto& each) { return each.second->purpose == Purpose::query; });
}

}  // namespace supd::daemon
