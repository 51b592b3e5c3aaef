#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "supd/base/unique_fd.hpp"
#include "supd/logs/line.hpp"
#include "supd/logs/recent_output.hpp"
#include "supd/logs/saved.hpp"
#include "supd/loop/loop.hpp"
#include "supd/spec/tree.hpp"

namespace supd::logs {

struct OpenStream {
    StreamId id = 0;
    UniqueFd write_end;  // close it once the worker has its copy
};

using FilePrepared = std::function<void(Result<>)>;

// Keeps a log file open. It must not outlive the Logs that made it.
class FileHandle {
public:
    FileHandle() = default;
    explicit FileHandle(loop::Callback release) : release_(std::move(release)) {}
    FileHandle(FileHandle&& other) noexcept : release_(std::exchange(other.release_, nullptr)) {}
    FileHandle& operator=(FileHandle&& other) noexcept {
        const FileHandle replaced{std::exchange(release_, std::exchange(other.release_, nullptr))};
        return *this;
    }
    ~FileHandle() {
        if (release_) release_();
    }

    explicit operator bool() const { return release_ != nullptr; }

private:
    loop::Callback release_;
};

// For the journal: a program has changed the lasting modes of the terminal of the stream with that serial.
using ModesChanged = std::function<void(uint32_t serial, uint32_t modes)>;

struct Options {
    std::string name_prefix;  // "SUP/" in a child supd. Printed, but not part of the names passed to Logs.
    int out = STDOUT_FILENO;
    int error = STDERR_FILENO;
    // Accepts a worker that would run out of time if it stayed blocked on its output. Its pipe is then read
    // even under `block`, and lines that do not fit in the queue are lost.
    NameFilter is_urgent;
    ModesChanged modes_changed;
    bool is_init = false;  // supd is PID 1, so /proc/1/fd has its own descriptors
};

// Handles all output, the workers' and supd's own. Log files are opened, written and closed off the loop.
// Only `drain`, `save` and `finish` wait for them, each for a bounded time. The process must block or ignore
// SIGPIPE and SIGXFSZ. A callback may call `log`, `flush`, `prepare_file`, `open`, `watch_for_text`,
// `cancel_text_watch`, `follow` and the const members.
class Logs {
public:
    using Follower = std::function<void(WallTime time, std::string_view name, std::string_view lines,
                                        StandardStream stream)>;
    using TerminalFollower = std::function<void(std::string_view output)>;

    explicit Logs(loop::Loop& loop, Options options = {});  // makes no system call
    ~Logs();

    void configure(spec::LogFormat format, spec::LogOverflow overflow);  // the defaults are text and block
    // By `own_lines`, `log_file` and `log_level`. The file is opened with the next line, so that may follow
    // `restore`.
    void direct_own_lines(const spec::Daemon& keys);
    // For the pretty format, which aligns the workers' names and gives each a colour.
    void expect_names(const spec::Child& root);

    // Opens the file of `output`, if it has one, and then calls `done` from the loop. While the handle lives,
    // `open` makes no file-system call for that file. Destroying the handle cancels `done`, which may itself
    // destroy the handle.
    [[nodiscard]] FileHandle prepare_file(const spec::Output& output, FilePrepared done);

    // Creates or empties the file, and deletes the rotated ones, before anything more is written to it.
    void clear_file(const spec::Output& file);

    // `output` is a capture or a file. The caller has already put the instance ID in the file's path. A file
    // that has not been prepared opens in the background, and a failure then shows as lost lines.
    Result<OpenStream> open(std::string_view name, const spec::Output& output,
                            StandardStream stream = StandardStream::out);
    // Opens a stream that is not formatted, for a child supd, which formats its own lines.
    Result<OpenStream> open_pass_through(std::string_view name, StandardStream destination);

    // As `open`, for any kind of `output`, but `write_end` is the slave of a new terminal. The stream ends,
    // and the terminal hangs up, once no process has that open.
    Result<OpenStream> open_terminal(std::string_view name, const spec::Output& output);
    int terminal_master(StreamId id) const;  // -1 unless that stream is a terminal
    // The follower gets the terminal's bytes as they are. nullptr removes it.
    void follow_terminal(StreamId id, TerminalFollower follower);
    // What shows another terminal the last lines of this run and its prompt, and gives it the same modes.
    std::string redraw_terminal(StreamId id, std::string_view name, size_t count) const;

    // Calls `seen` once, from the loop, `search_now` or `drain`, when `text` appears in the stream.
    void watch_for_text(StreamId id, std::string text, loop::Callback seen);
    void cancel_text_watch(StreamId id);
    // Looks for that text in all that the pipe holds now, without waiting for its turn.
    void search_now(StreamId id);

    // Call when a worker exits. Reads what is in its pipe, including an unfinished last line, and ends any
    // `watch_for_text`. The stream closes by itself once its last writer has closed the pipe. Waits up to
    // 50 ms for its lines to reach a log file.
    void drain(StreamId id);

    // Logs one or more lines of supd's own, with control characters escaped. They are written by `flush`, or
    // in the next loop iteration.
    void log(std::string_view text, const Topic& topic = {});
    // For a line that tells of an event, which the daemon's history keeps. Under the pretty format, use
    // `log_briefly`.
    void log_event(std::string_view text, const Topic& topic);
    void log_briefly(const BriefLine& line);
    bool is_pretty() const;
    void flush();
    // Makes each log file again that has been renamed or deleted, without waiting for its next line.
    void reopen_files();

    // The last lines given to `log`, oldest first. The follower gets each new one.
    const std::list<Notice>& notices() const;
    void follow_notices(std::function<void(const Notice&)> follower);

    // Call when supd exits. Drains every stream, reports lost lines, and waits for each destination until its
    // queue is empty or has not moved for 2 s. The loop need not be running.
    void finish();

    // The last `count` lines, oldest first. supd's own lines are neither kept nor passed to the follower.
    std::vector<Line> recent(std::string_view name, size_t count) const;
    Replay replay(std::string_view name, size_t count, WallTime since = {}) const;
    Replay replay_matching(const NameFilter& accepts, size_t count, WallTime since = {}) const;
    // Only those since the last `begin_run` of that name.
    Replay replay_run(std::string_view name, size_t count) const;
    void begin_run(std::string_view name);
    void forget(std::string_view name);
    // Lines that have waited a while for their newline, such as prompts, oldest first. Long ones are cut.
    std::vector<Line> unfinished(const NameFilter& accepts) const;
    // The follower gets whole lines. It also gets each new state of an unfinished line, alone and without a
    // newline. nullptr removes the follower.
    void follow(Follower follower);
    // The follower gets all that is read, and may call `hold`. nullptr removes it, but not from within it.
    void follow_chunks(ChunkFollower follower);
    // Only `drain` reads a stream that is held, so its writer waits once the pipe is full.
    void hold(StreamId id, bool is_held);

    uint64_t lines_lost() const;

    // Leaves the logs working, in case the exec fails. The `fd` of each stream and file must survive the
    // exec, and the loop must not run in between. A pending `watch_for_text` is not saved. Waits
    // for writes to log files that are under way, until they are 2 s old.
    Saved save();
    // Call on a new Logs. Takes ownership of the descriptors and sets close-on-exec. An error describes the
    // first stream or file that could not be restored; the others are restored anyway.
    Result<> restore(const Saved& saved);

    // What `recover` needs of a stream, which leaves out its unfinished line. None once the stream has ended.
    std::optional<SavedStream> describe(StreamId id) const;
    Saved describe_all() const;
    // Call on a new Logs, in a process that has the pipes of one that was killed. Takes ownership of the
    // streams that are still open, and reopens their files by path.
    void recover(const Saved& described);

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace supd::logs
