#include "supd/loop/blocking_call.hpp"

#include <malloc.h>
#include <pthread.h>
#include <uv.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "supd/loop/task.hpp"

namespace supd::loop {

struct BlockingCall::Job {
    std::shared_ptr<ThreadPool> pool;
    Callback work;
    Callback done;  // touched only on the loop's thread
    bool is_cancelled = false;
    bool is_finished = false;
};

// libuv's own pool has four threads, so four hung calls would stop all the others, and exit() joins them.
// This one has a single thread while calls are quick, and none at rest.
class ThreadPool : public std::enable_shared_from_this<ThreadPool> {
public:
    using Job = BlockingCall::Job;

    explicit ThreadPool(Loop& loop)
        : stall_timer_(std::in_place, loop, [this] { check_progress(); }), wakeup_(new uv_async_t) {
        ::mallopt(M_ARENA_MAX, 1);  // an arena for each thread would never be given back
        wakeup_->data = this;
        uv_async_init(loop.raw(), wakeup_,
                      [](uv_async_t* handle) { static_cast<ThreadPool*>(handle->data)->deliver(); });
    }

    // The loop is going. Threads that hang may outlive it.
    void close() {
        const std::lock_guard lock{mutex_};
        stall_timer_.reset();
        waiting_.clear();
        finished_.clear();
        uv_close(reinterpret_cast<uv_handle_t*>(std::exchange(wakeup_, nullptr)),
                 [](uv_handle_t* handle) { delete reinterpret_cast<uv_async_t*>(handle); });
        work_arrived_.notify_all();
    }

    void submit(const std::shared_ptr<Job>& job) {
        const std::lock_guard lock{mutex_};
        waiting_.push_back(job);
        ++unfinished_;
        work_arrived_.notify_one();
        if (threads_ == 0) add_thread();
        if (!stall_timer_->is_running()) watch_progress();
    }

    void cancel(Job& job) {
        const std::lock_guard lock{mutex_};
        job.is_cancelled = true;
    }

    bool has_queued_calls() {
        const std::lock_guard lock{mutex_};
        return !waiting_.empty() || !finished_.empty();
    }

    // With no loop running, nothing else would notice that the queue is stuck behind a call that hangs.
    bool wait_until(Time deadline, const Job* job) {
        std::unique_lock lock{mutex_};
        const auto is_done = [&] { return job != nullptr ? job->is_finished : unfinished_ == 0; };
        while (!work_finished_.wait_until(lock, std::min(deadline, now() + stall_time), is_done)) {
            if (now() >= deadline) return false;
            relieve_stall();
        }
        return true;
    }

private:
    static constexpr Duration stall_time = 10ms;
    static constexpr Duration idle_time = 100ms;
    static constexpr size_t stack_bytes = size_t{512} * 1024;

    void watch_progress() {
        taken_at_last_check_ = taken_;
        stall_timer_->start(stall_time);
    }

    void check_progress() {
        const std::lock_guard lock{mutex_};
        relieve_stall();
        if (!waiting_.empty()) watch_progress();
    }

    // Any of the waiting calls may hang too, so the threads double until one gets through.
    void relieve_stall() {
        if (std::exchange(taken_at_last_check_, taken_) != taken_) return;
        for (size_t more = std::min(std::max<size_t>(threads_, 1), waiting_.size()); more > 0; --more)
            add_thread();
    }

    void add_thread() {
        pthread_attr_t attributes;
        ::pthread_attr_init(&attributes);
        ::pthread_attr_setstacksize(&attributes, stack_bytes);
        ::pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        const auto run = [](void* argument) -> void* {
            const std::unique_ptr<std::shared_ptr<ThreadPool>> pool{
                static_cast<std::shared_ptr<ThreadPool>*>(argument)};
            (*pool)->serve();
            return nullptr;
        };
        auto* self = new std::shared_ptr<ThreadPool>{shared_from_this()};
        pthread_t thread{};
        if (::pthread_create(&thread, &attributes, run, self) == 0) {
            ++threads_;
        } else {
            delete self;
            do_without_thread();
        }
        ::pthread_attr_destroy(&attributes);
    }

    // Some sandboxes refuse every thread, and there it is better to risk a hang than to fail every call. If
    // there are threads, they are stuck already, so the call fails.
    void do_without_thread() {
        if (waiting_.empty()) return;
        std::shared_ptr<Job> job = take();
        if (threads_ == 0) perform(*job, !job->is_cancelled);
        finish(std::move(job));
    }

    static void perform(Job& job, bool is_wanted) {
        try {
            if (is_wanted) job.work();
        } catch (const std::bad_alloc&) {  // the outcome is still the error that it began as
        }
        job.work = nullptr;  // here, since closing a file can hang too
    }

    std::shared_ptr<Job> take() {
        ++taken_;
        std::shared_ptr<Job> job = std::move(waiting_.front());
        waiting_.pop_front();
        return job;
    }

    void finish(std::shared_ptr<Job> job) {
        job->is_finished = true;
        --unfinished_;
        work_finished_.notify_all();
        if (wakeup_ == nullptr) return;
        finished_.push_back(std::move(job));
        uv_async_send(wakeup_);
    }

    void serve() {
        std::unique_lock lock{mutex_};
        while (work_arrived_.wait_for(lock, idle_time, [&] {
            return !waiting_.empty() || wakeup_ == nullptr;
        }) && wakeup_ != nullptr) {
            std::shared_ptr<Job> job = take();
            const bool is_wanted = !job->is_cancelled;
            lock.unlock();
            perform(*job, is_wanted);
            lock.lock();
            finish(std::move(job));
        }
        --threads_;
    }

    std::shared_ptr<Job> take_finished() {
        const std::lock_guard lock{mutex_};
        if (finished_.empty()) return nullptr;
        std::shared_ptr<Job> job = std::move(finished_.front());
        finished_.pop_front();
        return job;
    }

    // Each `done` may spawn a process, and a thousand may be waiting.
    void deliver() {
        const Time end_of_batch = now() + longest_batch;
        while (const std::shared_ptr<Job> job = take_finished()) {
            if (const Callback done = std::exchange(job->done, nullptr)) done();
            if (now() < end_of_batch) continue;
            uv_async_send(wakeup_);
            return;
        }
    }

    std::optional<Timer> stall_timer_;
    std::mutex mutex_;
    uv_async_t* wakeup_;
    std::condition_variable work_arrived_;
    std::condition_variable work_finished_;
    std::deque<std::shared_ptr<Job>> waiting_;
    std::deque<std::shared_ptr<Job>> finished_;
    size_t threads_ = 0;
    size_t unfinished_ = 0;
    uint64_t taken_ = 0;
    uint64_t taken_at_last_check_ = 0;
};

const std::shared_ptr<ThreadPool>& Loop::thread_pool() {
    if (!thread_pool_) thread_pool_ = std::make_shared<ThreadPool>(*this);
    return thread_pool_;
}

void Loop::close_thread_pool() {
    if (thread_pool_) thread_pool_->close();
}

BlockingCall BlockingCall::start_erased(Loop& loop, Callback work, Callback done) {
    BlockingCall call;
    call.job_ = std::make_shared<Job>(Job{loop.thread_pool(), std::move(work), std::move(done)});
    call.job_->pool->submit(call.job_);
    return call;
}

BlockingCall& BlockingCall::operator=(BlockingCall&& other) noexcept {
    const BlockingCall replaced{std::move(*this)};
    job_ = std::move(other.job_);
    return *this;
}

BlockingCall::~BlockingCall() {
    if (job_) job_->pool->cancel(*job_);
    detach();
}

void BlockingCall::detach() {
    if (job_) std::exchange(job_, nullptr)->done = nullptr;
}

bool BlockingCall::wait_until(Time deadline) {
    const std::shared_ptr<Job> job = job_;
    if (job && !job->pool->wait_until(deadline, job.get())) return false;
    if (const Callback done = job ? std::exchange(job->done, nullptr) : nullptr) done();
    return true;
}

bool has_queued_blocking_calls(Loop& loop) { return loop.thread_pool()->has_queued_calls(); }

bool wait_for_blocking_calls(Loop& loop, Time deadline) {
    return loop.thread_pool()->wait_until(deadline, nullptr);
}

}  // namespace supd::loop
