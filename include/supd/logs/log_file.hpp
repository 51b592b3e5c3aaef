#pragma once

#include <list>

#include "supd/logs/rotating_file.hpp"
#include "supd/logs/saved.hpp"
#include "supd/logs/sink.hpp"
#include "supd/loop/blocking_call.hpp"

namespace supd::logs {

// A log file as the loop sees it: a queue of lines, and at most one blocking call that opens the file or
// writes the front of the queue. So a file that hangs costs one thread. A FIFO or a device is handed to a
// Sink once it is open, since those can be written without blocking.
class LogFile {
public:
    // No callback may destroy the file.
    struct Events {
        std::function<void(const Result<>&)> open_finished;
        std::function<void(size_t lines, std::string_view cause)> lost;
        std::function<void(std::string_view text)> warning;
        loop::Callback backlog_shrank;
    };

    LogFile(loop::Loop& loop, std::string path, EarlierFile earlier, Events events);
    LogFile(const LogFile&) = delete;
    LogFile& operator=(const LogFile&) = delete;
    ~LogFile();

    // Does nothing if the file is open, or is being opened. After a failure, each write tries again.
    void open();
    void reopen();  // if the path now leads elsewhere
    void clear();   // see RotatingFile. The queued lines are dropped
    bool is_open() const { return is_open_; }
    const std::string& real_path() const { return real_path_; }
    Sink* sink() { return sink_ ? &*sink_ : nullptr; }

    // Lines that would take the backlog past `queue_limit` bytes are lost.
    void write(std::string_view lines, size_t queue_limit);
    size_t backlog() const { return sink_ ? sink_->backlog() : backlog_; }
    bool is_idle() const { return !is_calling() && backlog() == 0; }
    bool is_stalled() const;

    // Blocks until the current call has ended, but not beyond `limit` after it began, or beyond `deadline`.
    // False if it has not ended, or if there is none. The next call starts at once if lines are queued.
    bool wait_for_call(Duration limit, Time deadline = never);
    bool is_calling() const { return static_cast<bool>(call_); }

    void count_backlog_as_lost(std::string_view cause);  // when supd exits
    // Waits as `wait_for_call` does, and starts no further call before the loop runs again.
    SavedFile save(Duration limit);

    FileSettings settings;

private:
    struct Batch {
        std::string lines;
        std::atomic<size_t> done = 0;

        std::string_view rest() const { return std::string_view{lines}.substr(done); }
    };

    struct Outcome {
        int fd = -1;
        RotatingFile::Kind kind = RotatingFile::Kind::on_disk;
        RotatingFile::Problems problems;
        std::string real_path;
    };

    void start_call();
    void finish_call(const Result<Outcome>& outcome);
    void hand_to_sink(RotatingFile::Kind kind);
    std::string unwritten() const;

    loop::Loop& loop_;
    std::string path_;
    std::string real_path_;
    Events events_;
    std::shared_ptr<RotatingFile> file_;  // used only by the blocking calls
    int fd_;
    std::optional<Sink> sink_;
    std::shared_ptr<Batch> batch_;  // being written, or waiting for `retry_`
    std::list<std::string> queue_;
    size_t backlog_ = 0;  // of the batch and the queue
    bool is_open_ = false;
    bool wants_clear_ = false;
    bool wants_reopen_ = false;
    Time batch_began_{};
    loop::BlockingCall call_;
    loop::Timer retry_;  // no call starts while it runs
};

}  // namespace supd::logs
