#include "supd/loop/loop.hpp"

#include <uv.h>

#include <algorithm>

namespace supd::loop {

// libuv uses a handle's memory until the loop iteration after it is closed, so it is allocated separately
// from its owner.
struct Handle {
    union {
        uv_handle_t any;
        uv_timer_t timer;
        uv_idle_t idle;
        uv_poll_t poll;
    };
    Callback run;
    Watch::Ready ready;
    Time deadline = never;
    unsigned interest = none;

    Handle() : poll{} { any.data = this; }
};

namespace {

template <typename Raw>
Handle& owner(Raw* raw) {
    return *static_cast<Handle*>(raw->data);
}

Error uv_failure(int status, const char* action) {
    errno = -status;
    return errno_error("cannot {}", action);
}

void arm(Handle& handle) {
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::max(handle.deadline, now()) - now());
    uv_update_time(handle.timer.loop);
    const auto fire = [](uv_timer_t* timer) {
        Handle& expired = owner(timer);
        // libuv counts whole milliseconds on a coarser clock, so its timer can fire early.
        if (now() < expired.deadline) return arm(expired);
        expired.deadline = never;
        expired.run();
    };
    uv_timer_start(&handle.timer, fire, static_cast<uint64_t>(std::max(wait, 1ms).count()), 0);
}

void poll_for(Handle& handle, unsigned interest) {
    handle.interest = interest;
    const auto report = [](uv_poll_t* poll, int status, int events) {
        Handle& watched = owner(poll);
        if (status == 0) return watched.ready(static_cast<unsigned>(events));
        // libuv stops a handle on an error. Restart it, since the owner may keep using the descriptor after
        // its next read or write has returned the error.
        poll_for(watched, watched.interest);
        watched.ready(readable | writable);
    };
    static_assert(+UV_READABLE == +readable && +UV_WRITABLE == +writable && +UV_PRIORITIZED == +changed);
    uv_poll_start(&handle.poll, static_cast<int>(interest), report);
}

}  // namespace

void CloseHandle::operator()(Handle* handle) const {
    uv_close(&handle->any, [](uv_handle_t* closed) { delete &owner(closed); });
}

Loop::Loop() = default;

Result<std::unique_ptr<Loop>> Loop::create() {
    auto raw = std::make_unique<uv_loop_t>();
    if (const int status = uv_loop_init(raw.get())) return uv_failure(status, "make the event loop");
    std::unique_ptr<Loop> loop{new Loop};
    loop->raw_ = std::move(raw);
    return loop;
}

Loop::~Loop() {
    close_thread_pool();
    uv_run(raw(), UV_RUN_NOWAIT);  // frees the handles that were closed last
    uv_loop_close(raw());
}

void Loop::run() { uv_run(raw(), UV_RUN_DEFAULT); }

void Loop::stop() { uv_stop(raw()); }

void Timer::start_at(Time deadline) {
    if (deadline == (handle_ ? handle_->deadline : never)) return;
    if (!handle_) {
        handle_.reset(new Handle);
        handle_->run = std::move(fire_);
        uv_timer_init(loop_->raw(), &handle_->timer);
    }
    handle_->deadline = deadline;
    if (deadline == never) {
        uv_timer_stop(&handle_->timer);
    } else {
        arm(*handle_);
    }
}

bool Timer::is_running() const { return handle_ && handle_->deadline != never; }

Deferred::Deferred(Loop& loop, Callback run) : handle_(new Handle) {
    handle_->run = std::move(run);
    uv_idle_init(loop.raw(), &handle_->idle);
}

void Deferred::schedule() {
    uv_idle_start(&handle_->idle, [](uv_idle_t* idle) {
        uv_idle_stop(idle);
        owner(idle).run();
    });
}

Result<Watch> Watch::create(Loop& loop, int fd, unsigned interest, Ready ready) {
    auto handle = std::make_unique<Handle>();
    if (const int status = uv_poll_init(loop.raw(), &handle->poll, fd)) {
        return uv_failure(status, "watch a descriptor");
    }
    handle->ready = std::move(ready);
    Watch watch;
    watch.handle_.reset(handle.release());
    watch.set_interest(interest);
    return watch;
}

void Watch::set_interest(unsigned interest) {
    if (interest != handle_->interest) poll_for(*handle_, interest);
}

}  // namespace supd::loop
