#include "supd/probes/attempt.hpp"

#include "supd/probes/socket_probe.hpp"

namespace supd::probes {

Attempt::Attempt(loop::Loop& loop, const ProbeTarget& target, Duration timeout, ResultCallback done)
    : done_(std::move(done)), timeout_(timeout), deadline_(loop, [this] { time_is_up(); }) {
    const auto on_result = [this](Result<> outcome) { finish(std::move(outcome)); };
    auto work = target.probe.kind == spec::Probe::Kind::command
                    ? target.run_command(target.probe.command, on_result)
                    : start_socket_probe(loop, target, on_result);
    if (!work) {
        result_at_deadline_ = work.error();
    } else if (*work) {
        work_ = std::move(*work);
        result_at_deadline_ = failure("no answer within {}", format_duration(timeout));
    }
    // A result that is known already goes through the timer too, so that the constructor never calls `done`.
    deadline_.start(work_ ? timeout : 0s);
}

bool Attempt::waits_for_supd() const {
    const Time asked = loop::now();
    return work_ ? work_->waiting_since() >= asked : static_cast<bool>(result_at_deadline_);
}

void Attempt::time_is_up() {
    const Time due = work_ ? after(work_->waiting_since(), timeout_) : Time{};
    if (due > loop::now()) return deadline_.move_to(due);
    finish(result_at_deadline_);
}

void Attempt::finish(Result<> outcome) {
    deadline_.stop();
    work_.reset();
    std::exchange(done_, nullptr)(std::move(outcome));
}

}  // namespace supd::probes
