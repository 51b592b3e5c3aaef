#include "supd/logs/loss_counter.hpp"

#include <algorithm>

#include "supd/base/text.hpp"

namespace supd::logs {

void LossCounter::add(const std::string& destination, size_t lines, std::string_view cause) {
    // Counting a lost report would cause another report, without end. The next report has the total anyway.
    if (reporting_) return;
    total += lines;
    Unreported& loss = unreported_[destination];
    loss.lines += lines;
    loss.cause = cause;
    if (!timer_) timer_.emplace(loop_, [this] { report(); });
    if (!timer_->is_running()) timer_->start_at(std::max(loop::now() + 1s, earliest_next_report_));
}

void LossCounter::report() {
    if (unreported_.empty()) return;
    std::string text;
    for (const auto& [destination, loss] : std::exchange(unreported_, {})) {
        text += fmt::format("lost {} of output to {}: {} ({} dropped in all)\n", count_of(loss.lines, "line"),
                            printable(destination), loss.cause, total);
    }
    timer_->stop();
    earliest_next_report_ = loop::now() + 10s;
    reporting_ = true;
    report_(text);
    reporting_ = false;
}

}  // namespace supd::logs
