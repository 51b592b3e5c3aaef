#pragma once

#include <functional>
#include <memory>

#include "supd/base/result.hpp"
#include "supd/base/time.hpp"

struct uv_loop_s;

// RAII wrappers for libuv handles. Destroying one stops it, and is safe from inside its own callback.
namespace supd::loop {

using Callback = std::function<void()>;

inline Time now() { return std::chrono::steady_clock::now(); }

class TaskQueue;
class ThreadPool;

class Loop {
public:
    static Result<std::unique_ptr<Loop>> create();
    ~Loop();

    void run();  // until `stop`
    void stop();
    uv_loop_s* raw() { return raw_.get(); }
    const std::shared_ptr<ThreadPool>& thread_pool();  // see blocking_call.hpp
    std::shared_ptr<TaskQueue> task_queue();           // see task.hpp

private:
    Loop();
    void close_thread_pool();

    std::unique_ptr<uv_loop_s> raw_;
    std::shared_ptr<ThreadPool> thread_pool_;
    std::weak_ptr<TaskQueue> task_queue_;
};

struct Handle;
struct CloseHandle {
    void operator()(Handle* handle) const;
};
using OwnedHandle = std::unique_ptr<Handle, CloseHandle>;

// Fires once for each `start`, never early, and at least a millisecond later so that it cannot starve I/O.
class Timer {
public:
    Timer(Loop& loop, Callback fire) : loop_(&loop), fire_(std::move(fire)) {}

    void start(Duration wait) { start_at(after(now(), wait)); }
    void start_at(Time deadline);  // `never` stops it
    void stop() { start_at(never); }
    bool is_running() const;

private:
    Loop* loop_;
    Callback fire_;       // until the handle has it
    OwnedHandle handle_;  // made at the first start, which most timers never have
};

// Runs its callback once in the next loop iteration, however often it is scheduled before then.
class Deferred {
public:
    Deferred(Loop& loop, Callback run);

    void schedule();

private:
    OwnedHandle handle_;
};

// `changed` is POLLPRI, by which a file of the kernel's says that it has new contents.
enum Interest : unsigned { none = 0, readable = 1, writable = 2, changed = 8 };

// Watches a descriptor, which it makes non-blocking and does not own: destroy the Watch first.
// An error or a hang-up is reported as both readable and writable.
class Watch {
public:
    using Ready = std::function<void(unsigned interest)>;

    static Result<Watch> create(Loop& loop, int fd, unsigned interest, Ready ready);
    Watch() = default;

    explicit operator bool() const { return handle_ != nullptr; }
    void set_interest(unsigned interest);

private:
    OwnedHandle handle_;
};

}  // namespace supd::loop
