#include "errands.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"

namespace supd::daemon {

struct Errands::Errand {
    static constexpr size_t answer_bytes = 400;

    process::Families& families;
    Slot slot = 0;
    Finished finished;
    bool is_question = false;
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
        std::string said{trim(answer)};
        if (exit.signal == 0 && exit.code == 0) return said;
        const std::string how = timed_out          ? "no end within " + format_duration(timeout)
                                : exit.signal != 0 ? "killed by signal " + signal_name(exit.signal)
                                                   : fmt::format("exit status {}", exit.code);
        return Error{said.empty() ? how : fmt::format("{}: {}", how, printable(said))};
    }
};

class Errands::Claim : public probes::Pending {
public:
    explicit Claim(const std::shared_ptr<Errand>& errand) : errand_(errand) {}
    ~Claim() override {
        const auto errand = errand_.lock();
        if (errand && std::exchange(errand->finished, nullptr)) errand->families.kill(errand->slot);
    }

private:
    std::weak_ptr<Errand> errand_;
};

Errands::Errands(loop::Loop& loop, Processes& processes, loop::Callback one_gone)
    : loop_(loop), processes_(processes), one_gone_(std::move(one_gone)) {
    processes.errands = {
        .exited = [this](Slot slot, const process::Exit& exit, bool remains) { exited(slot, exit, remains); },
        .emptied = [this](Slot slot) { release(slot); }};
}

Errands::~Errands() { kill_all(); }

Result<Errands::Ticket> Errands::ask(process::Launch launch, Duration timeout, Finished finished) {
    const auto errand = start(std::move(launch), timeout, std::move(finished), true);
    if (!errand) return errand.error();
    return Ticket{std::make_unique<Claim>(*errand)};
}

Result<Errands::Ticket> Errands::run(process::Launch launch, Duration timeout, Finished finished) {
    const auto errand = start(std::move(launch), timeout, std::move(finished), false);
    if (!errand) return errand.error();
    return Ticket{std::make_unique<Claim>(*errand)};
}

Result<> Errands::run_unattended(process::Launch launch, Duration timeout, Finished finished) {
    const auto errand = start(std::move(launch), timeout, std::move(finished), false);
    return errand ? Result<>{} : errand.error();
}

Result<std::shared_ptr<Errands::Errand>> Errands::start(process::Launch launch, Duration timeout,
                                                        Finished finished, bool is_question) {
    Slot slot = first_errand_slot;
    for (auto taken = errands_.begin(); taken != errands_.end() && taken->first == slot; ++taken) slot += 2;
    std::shared_ptr<Errand> errand{
        new Errand{processes_.families, slot, std::move(finished), is_question, timeout}};

    UniqueFd write_end;
    if (is_question) {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) < 0) return errno_error("cannot make a pipe");
        errand->output.reset(ends[0]);
        write_end.reset(ends[1]);
        auto watch = loop::Watch::create(loop_, ends[0], loop::readable,
                                         [self = errand.get()](unsigned) { self->read_answer(); });
        if (!watch) return watch.error();
        errand->watch = std::move(*watch);
        launch.descriptors.push_back({STDOUT_FILENO, ends[1]});
        launch.descriptors.push_back({STDERR_FILENO, ends[1]});
    }
    launch.parent_death_signal = SIGKILL;
    if (const Result<pid_t> pid = processes_.spawn(slot, std::move(launch)); !pid) return pid.error();
    errand->timer.emplace(loop_, [self = errand.get()] {
        self->timed_out = true;
        self->families.kill(self->slot);
    });
    errand->timer->start(timeout);
    errands_.emplace(slot, errand);
    return errand;
}

void Errands::exited(Slot slot, const process::Exit& exit, bool family_remains) {
    const std::shared_ptr<Errand> errand = errands_.at(slot);
    errand->timer.reset();
    if (errand->output) errand->read_answer();
    if (family_remains) processes_.families.kill(slot);
    const Finished finished = std::exchange(errand->finished, nullptr);
    if (finished) finished(errand->outcome(exit));
    if (!family_remains) release(slot);
}

void Errands::release(Slot slot) {
    errands_.erase(slot);
    one_gone_();
}

void Errands::kill_all() {
    for (const auto& [slot, errand] : errands_) processes_.families.kill(slot);
}

bool Errands::has_only_questions() const {
    return std::ranges::all_of(errands_, [](const auto& each) { return each.second->is_question; });
}

}  // namespace supd::daemon
