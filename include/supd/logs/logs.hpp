#pragma once

#include <memory>
#include <vector>

#include "supd/base/unique_fd.hpp"
#include "supd/logs/line.hpp"
#include "supd/logs/saved.hpp"
#include "supd/loop/loop.hpp"
#include "supd/spec/tree.hpp"

namespace supd::logs {

// Never 0, and good across `save` and `restore`. Calls with 0, or for a stream that has ended, do nothing.
using StreamId = uint64_t;

struct OpenStream {
    StreamId id = 0;
    UniqueFd write_end;  // close it once the worker has its copy
};

enum class Standard : uint8_t { out, error };

struct Options {
    std::string name_prefix;  // "SUP/" in a child supd; printed, but no part of the names used below
    int out = STDOUT_FILENO;
    int error = STDERR_FILENO;
};

// All output: the workers' and supd's own. Only `finish` ever waits.
// The process must block or ignore SIGPIPE and SIGXFSZ. A callback may call `log`, `flush`, `open`,
// `watch_for`, `stop_watching`, `follow` and the const members.
class Logs {
public:
    using Follower = std::function<void(WallTime time, std::string_view name, std::string_view message)>;

    explicit Logs(loop::Loop& loop, Options options = {});  // makes no system call
    ~Logs();

    void configure(spec::LogFormat format, spec::LogOverflow overflow);  // at first, text and block

    // `output` is a capture or a file, in whose path the instance mark has been replaced.
    Result<OpenStream> open(std::string_view name, const spec::Output& output);
    // For a child supd, whose lines are in their final form.
    Result<OpenStream> open_pass_through(std::string_view name, Standard destination);

    // Calls `seen` once, from the loop or from `drain`, when the stream has carried `text`.
    void watch_for(StreamId id, std::string text, loop::Callback seen);
    void stop_watching(StreamId id);

    // At a worker's exit: takes in what its pipe holds, an unfinished last line too, and ends any watch.
    // A stream closes by itself when its last writer has gone, so there is nothing else to release.
    void drain(StreamId id);

    // supd's own words, one or more lines, made printable. Sent by `flush`, or on the loop's next turn.
    void log(std::string_view text);
    void flush();

    // At supd's exit: drains every stream, reports losses, and waits for each sink until it has been
    // still for 2 s. Needs no running loop.
    void finish();

    // The last `count` lines, oldest first. supd's own lines are not kept, nor followed.
    std::vector<Line> recent(std::string_view name, size_t count) const;
    std::vector<Line> recent_of(const NameFilter& accepts, size_t count) const;
    void forget(std::string_view name);
    void follow(Follower follower);  // nullptr ends it

    uint64_t lines_lost() const;

    // Leaves the logs working, in case the exec fails. The `fd` of each stream and file must survive the
    // exec, and the loop must not run in between. Watches are not saved.
    Saved save();
    // On a new Logs. Takes the descriptors and marks them close-on-exec. An error is about the first
    // stream or file that could not be taken up; the others have been.
    Result<> restore(const Saved& saved);

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace supd::logs
