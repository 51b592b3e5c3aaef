#pragma once

#include <list>
#include <optional>

#include "supd/loop/loop.hpp"

namespace supd::loop {

// How long one kind of work may keep the loop from all the others. A client may have to wait for a batch of
// each kind, and a turn of the loop costs only microseconds.
inline constexpr Duration longest_batch = 1ms;

// Work that thousands may have to do at the same moment, such as starting a probe. Tasks run in the order in
// which they were scheduled, and only for `longest_batch` in each loop iteration.
class Task {
public:
    // `run` may destroy it.
    Task(Loop& loop, Callback run);
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    ~Task() { cancel(); }

    void schedule();  // does nothing if it `is_scheduled`
    void cancel();
    bool is_scheduled() const { return position_.has_value(); }

private:
    friend class TaskQueue;

    std::shared_ptr<TaskQueue> queue_;
    Callback run_;
    std::optional<std::list<Task*>::iterator> position_;
};

}  // namespace supd::loop
