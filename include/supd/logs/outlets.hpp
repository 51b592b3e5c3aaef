#pragma once

#include <map>

#include "supd/logs/format.hpp"
#include "supd/logs/log_file.hpp"
#include "supd/logs/logs.hpp"
#include "supd/logs/losses.hpp"
#include "supd/logs/sink.hpp"

namespace supd::logs {

inline constexpr std::string_view stdout_path = "/dev/stdout";
inline constexpr std::string_view stderr_path = "/dev/stderr";

// stdout, stderr or a file.
struct Outlet {
    std::string path;
    std::optional<LogFile> file;
    std::optional<Sink> sink;
    size_t users = 0;
    bool rotation_failed = false;
};

// Every place that lines go to, and supd's own lines.
class Outlets {
public:
    Outlets(loop::Loop& loop, Options options, loop::Callback stdout_caught_up);

    Outlet& out() { return out_; }
    Outlet& error();
    Outlet* find(std::string_view path);

    // A file stays open while it has users, or lines still to send.
    Result<Outlet*> open_file(const spec::Output& output);
    void close_if_unused(Outlet& outlet);

    void write(Outlet& outlet, std::string_view lines, size_t queue_limit);
    void say(std::string_view text);
    void send_said();

    void finish(Time since);
    void save(Saved& saved);
    Result<> restore(const Saved& saved);
    void close_unused();

    Formatter formatter;
    Losses losses;

private:
    void attach(Outlet& outlet, int fd, loop::Callback caught_up);
    Outlet& add_file(const std::string& path, UniqueFd fd);
    void tidy_soon();

    loop::Loop& loop_;
    int out_fd_;
    int error_fd_;
    Outlet out_;
    std::unique_ptr<Outlet> separate_error_;
    Outlet* error_ = nullptr;
    std::map<std::string, Outlet, std::less<>> files_;
    std::string said_;
    bool files_caught_up_ = false;
    std::optional<loop::Deferred> next_turn_;
};

// Marks a descriptor that came through an exec as close-on-exec again, which also proves it open.
Result<UniqueFd> take_inherited(int fd, std::string_view owner);

}  // namespace supd::logs
