#include "supd/loop/task.hpp"

namespace supd::loop {

class TaskQueue : public std::enable_shared_from_this<TaskQueue> {
public:
    explicit TaskQueue(Loop& loop) : next_batch(loop, [this] { run_batch(); }) {}

    std::list<Task*> tasks;
    Deferred next_batch;

private:
    void run_batch() {
        const std::shared_ptr<TaskQueue> outlives_its_last_task = shared_from_this();
        const Time end_of_batch = now() + longest_batch;
        while (!tasks.empty()) {
            Task& task = *tasks.front();
            task.cancel();
            Callback{task.run_}();
            if (now() >= end_of_batch) break;
        }
        if (!tasks.empty()) next_batch.schedule();
    }
};

std::shared_ptr<TaskQueue> Loop::task_queue() {
    std::shared_ptr<TaskQueue> queue = task_queue_.lock();
    if (!queue) task_queue_ = queue = std::make_shared<TaskQueue>(*this);
    return queue;
}

Task::Task(Loop& loop, Callback run) : queue_(loop.task_queue()), run_(std::move(run)) {}

void Task::schedule() {
    if (!position_) position_ = queue_->tasks.insert(queue_->tasks.end(), this);
    queue_->next_batch.schedule();
}

void Task::cancel() {
    if (position_) queue_->tasks.erase(*position_);
    position_.reset();
}

}  // namespace supd::loop
