#include "supd/probes/attempt.hpp"

#include "supd/probes/socket_probe.hpp"

namespace supd::probes {

Attempt::Attempt(loop::Loop& loop, const ProbeTarget& target, Duration timeout, ResultCallback done)
    : done_(std::move(done)), deadline_(loop, [this] { finish(result_at_deadline_); }) {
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

void Attempt::finish(Result<> outcome) {
    deadline_.stop();
    work_.reset();
    std::exchange(done_, nullptr)(std::move(outcome));
}

}  // namespace supd::probes
