#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "supd/spec/tree.hpp"

namespace supd::logs {

using WallTime = std::chrono::system_clock::time_point;

enum class StandardStream : uint8_t { out, error };

inline StandardStream standard_stream(bool is_stderr) {
    return is_stderr ? StandardStream::error : StandardStream::out;
}
inline std::string_view stream_name(StandardStream stream) {
    return stream == StandardStream::out ? "stdout" : "stderr";
}

using Level = spec::LogLevel;

// What the JSON format adds to a line of supd's own.
struct Topic {
    Level level = Level::warning;
    std::string_view event = "notice";
    std::string_view child;  // empty if it is about supd itself
};

// A line of supd's own that tells of no event, such as a warning.
struct Notice {
    WallTime time;
    std::string text;
    Level level = Level::warning;
    std::string event;
    std::string child;
};

// What a line of supd's own says about a run of the worker in its topic.
enum class RunStep : uint8_t {
    none,
    request,   // a person has asked for something; with no child, it may concern any worker
    progress,  // it is on its way up or down
    failure,
    retry,  // it will be started again
    stop,   // it has been stopped on request
    end,    // it has ended in another way
};

// A line of supd's own in the pretty format.
struct BriefLine {
    RunStep step = RunStep::none;
    std::string text;    // empty if there is nothing to show
    std::string reason;  // of a failure
    Topic topic;
};

// A line of output, without its newline. The message is the worker's bytes, which need not be text.
struct Line {
    WallTime time;
    std::string name;
    std::string message;
    bool is_unfinished = false;                   // the worker has not written its newline yet
    StandardStream stream = StandardStream::out;  // `error` only where that is captured apart
};

// What was read from a worker at one time: whole lines, or one unfinished line.
struct WorkerLines {
    WallTime time;
    std::string_view name;
    std::string_view text;
    StandardStream stream = StandardStream::out;
    bool is_from_child_supd = false;  // so they are formatted already
};

// An id is never 0, and stays valid across `Logs::save` and `Logs::restore`. A call with 0, or for a stream
// that has ended, does nothing.
using StreamId = uint64_t;

// Bytes as a worker wrote them. They are empty when the stream is drained or has ended.
struct Chunk {
    StreamId id = 0;
    WallTime time;
    std::string_view name;
    std::string_view bytes;
    StandardStream stream = StandardStream::out;
};

using ChunkFollower = std::function<void(const Chunk&)>;

using NameFilter = std::function<bool(std::string_view name)>;

}  // namespace supd::logs
