#pragma once

#include <map>

#include "supd/logs/format.hpp"
#include "supd/logs/logs.hpp"
#include "supd/logs/loss_counter.hpp"
#include "supd/logs/rotating_file.hpp"
#include "supd/logs/sink.hpp"

namespace supd::logs {

inline constexpr std::string_view stdout_path = "/dev/stdout";
inline constexpr std::string_view stderr_path = "/dev/stderr";

// stdout, stderr or a file.
struct Destination {
    std::string path;
    std::optional<RotatingFile> file;
    std::optional<Sink> sink;
    size_t stream_count = 0;
    bool rotation_failed = false;
};

// Owns stdout, stderr and the open log files, and batches the lines that supd itself logs.
class Destinations {
public:
    Destinations(loop::Loop& loop, Options options, loop::Callback stdout_queue_emptied);

    Destination& out() { return out_; }
    Destination& error();
    Destination* find(std::string_view path);

    // A file stays open while a stream writes to it, or while it has queued lines.
    Result<Destination*> open_file(const spec::Output& output);
    void close_if_unused(Destination& destination);

    void write(Destination& destination, std::string_view lines, size_t queue_limit);
    void log(std::string_view text);
    void flush_own_lines();

    void finish(Time finish_began);
    void save(Saved& saved);
    Result<> restore(const Saved& saved);
    void close_unused();

    Formatter formatter;
    LossCounter losses;

private:
    void create_sink(Destination& destination, int fd, loop::Callback queue_emptied);
    Destination& add_file(const std::string& path, UniqueFd fd);
    void schedule_deferred_work();

    loop::Loop& loop_;
    int out_fd_;
    int error_fd_;
    Destination out_;
    std::unique_ptr<Destination> separate_error_;
    Destination* error_ = nullptr;
    std::map<std::string, Destination, std::less<>> files_;
    std::string own_lines_;
    bool file_queue_emptied_ = false;
    std::optional<loop::Deferred> deferred_work_;
};

// Takes ownership of a descriptor inherited through an upgrade, and sets close-on-exec again. Fails if it is
// not open. `owner` names it in the error.
Result<UniqueFd> adopt_inherited_fd(int fd, std::string_view owner);

}  // namespace supd::logs
