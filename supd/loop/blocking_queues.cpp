#include "supd/loop/blocking_queues.hpp"

#include <algorithm>
#include <thread>
#include <vector>

namespace supd::loop {

BlockingQueues::BlockingQueues(Loop& loop)
    : loop_(loop), waiter_timer_(loop, [this] { wake_waiters(); }), retry_timer_(loop, [this] {
          for (auto& [name, queue] : queues_) start_first(queue);
      }) {}

BlockingQueues::Ticket BlockingQueues::push_erased(const std::string& name, Kind kind, Start start) {
    Queue& queue = queues_[name];
    queue.steps.emplace(++last_step_, std::move(start));
    if (kind == Kind::awaited) awaited_.insert(last_step_);
    start_first(queue);
    return {name, last_step_};
}

void BlockingQueues::start_first(Queue& queue) {
    if (!queue.call) queue.call = queue.steps.begin()->second();
}

void BlockingQueues::advance(const std::string& name) {
    Queue& queue = queues_.at(name);
    awaited_.erase(queue.steps.begin()->first);
    queue.steps.erase(queue.steps.begin());
    queue.call = {};
    if (queue.steps.empty()) {
        queues_.erase(name);
    } else {
        start_first(queue);
    }
    wake_waiters();
}

void BlockingQueues::retry(const std::string& name) {
    queues_.at(name).call = {};
    if (!retry_timer_.is_running()) retry_timer_.start(100ms);
}

void BlockingQueues::cancel(const Ticket& ticket) {
    const auto found = queues_.find(ticket.queue);
    if (found == queues_.end() || found->second.steps.begin()->first == ticket.number) return;
    found->second.steps.erase(ticket.number);
    awaited_.erase(ticket.number);
}

void BlockingQueues::cancel_all(const std::string& queue) {
    const auto found = queues_.find(queue);
    if (found == queues_.end()) return;
    while (found->second.steps.size() > 1) cancel({queue, found->second.steps.rbegin()->first});
}

void BlockingQueues::after_awaited_steps(Callback callback) {
    waiters_.push_back({last_step_, now() + 1s, std::move(callback)});
    wake_waiters();
}

void BlockingQueues::wake_waiters() {
    while (!waiters_.empty()) {
        Waiter& first = waiters_.front();
        const auto later_steps = awaited_.upper_bound(first.last_step);
        if (later_steps != awaited_.begin() && now() < first.deadline) break;
        awaited_.erase(awaited_.begin(), later_steps);
        const Callback callback = std::move(first.callback);
        waiters_.pop_front();
        callback();
    }
    waiter_timer_.start_at(waiters_.empty() ? never : waiters_.front().deadline);
}

bool BlockingQueues::wait_until(Time deadline) {
    // The wait is in slices, so that a queue that hangs does not keep the others from their next steps.
    constexpr Duration slice = 50ms;
    while (!queues_.empty() && now() < deadline) {
        const Time end_of_slice = std::min(deadline, now() + slice);
        std::vector<std::string> names;
        names.reserve(queues_.size());
        for (const auto& [name, queue] : queues_) names.push_back(name);
        for (const std::string& name : names) {
            start_first(queues_.at(name));
            while (queues_.contains(name) && queues_.at(name).call &&
                   queues_.at(name).call.wait_until(end_of_slice)) {
            }
        }
        if (retry_timer_.is_running() && !queues_.empty()) std::this_thread::sleep_until(end_of_slice);
        wake_waiters();
    }
    return queues_.empty();
}

}  // namespace supd::loop
