#pragma once

#include <list>
#include <map>
#include <set>

#include "supd/logs/format.hpp"
#include "supd/logs/log_file.hpp"
#include "supd/logs/logs.hpp"
#include "supd/logs/loss_counter.hpp"
#include "supd/logs/pretty.hpp"
#include "supd/logs/repeats.hpp"
#include "supd/logs/sink.hpp"

namespace supd::logs {

inline constexpr std::string_view stdout_path = "/dev/stdout";
inline constexpr std::string_view stderr_path = "/dev/stderr";

// Larger than the workers' queue limit, so that their output cannot crowd out supd's own lines.
inline constexpr size_t own_lines_queue_bytes = 9 * bounds::mib;

// stdout, stderr or a file.
struct Destination {
    std::string path;
    std::unique_ptr<Sink> standard_stream;  // this, or `file`
    std::optional<LogFile> file;
    bool is_journald = false;
    bool has_verbatim_output = false;
    size_t users = 0;                                // streams and FileHandles
    std::map<uint64_t, FilePrepared> awaiting_open;  // by the number of the FileHandle
    std::list<int> paused_pipes;                     // the one that has waited longest is first

    // Null for a file on a disk, and for any file until it is open.
    Sink* sink() { return file ? file->sink() : standard_stream.get(); }
    size_t backlog() const { return file ? file->backlog() : standard_stream->backlog(); }
};

// Owns stdout, stderr and the log files, and batches the lines that supd itself logs.
class Destinations {
public:
    // `resume_pipes` is called from the loop, for a destination with paused pipes whose backlog has shrunk.
    Destinations(loop::Loop& loop, Options options, std::function<void(Destination&)> resume_pipes);

    Destination& out() { return out_; }
    Destination& error();
    Destination* find(std::string_view path);

    // Begins to open the file, unless it is open. It stays open while it has a user, or queued lines.
    Destination& open_file(const std::string& path, const FileSettings& settings, EarlierFile earlier = {});
    Destination& open(const spec::Output& output);  // its file, or else stdout
    FileHandle prepare_file(const spec::Output& output, FilePrepared done);
    void reopen_files();
    void release(Destination& destination);      // undoes `++users`
    void check_later(Destination& destination);  // resumes its pipes, or closes it if it is unused

    // Null unless the destination is a terminal, and the format is one for people. It first writes supd's own
    // lines, so pass the printer's text to `write` before anything else is logged.
    LinePrinter* terminal_of(Destination& destination);
    bool is_pretty(const Destination& destination) const {
        return formatter.format == spec::LogFormat::pretty && !destination.file && !destination.is_journald;
    }
    // For a destination that `is_pretty`, after `terminal_of`.
    void append_pretty(std::string& out, Destination& destination, const WorkerLines& lines);
    void write(Destination& destination, std::string_view lines, size_t queue_limit);
    // Blocks for a moment, so that whoever learns of a worker's exit finds its last lines in the file.
    void wait_for_last_lines(Destination& destination);
    void log(std::string_view text, const Topic& topic = {});
    void flush_own_lines();
    void direct_own_lines(const spec::Daemon& keys);
    void set_format(spec::LogFormat format);

    void finish(Time finish_began);
    void save(Saved& saved);
    Result<> restore(const Saved& saved);

    Formatter formatter;
    PrettyFormatter pretty;
    std::optional<RepeatFilter> repeats;  // under the pretty format
    LossCounter losses;

private:
    void lay_out_pretty(std::string& out, Destination& destination, const WorkerLines& lines);
    void log_at(WallTime time, std::string_view text, const Topic& topic);
    void append_own(std::string& out, Destination& destination, WallTime time, const std::string& message,
                    const Topic& topic);
    void log_losses(std::string_view text);
    Destination* own_stream();
    Destination* own_file();  // null also if it is the same as `own_stream`
    std::string path_of(const spec::Output& file) const;
    void create_sink(Destination& destination, std::string_view path, int fd);
    LogFile::Events events_of(Destination& destination);
    void answer_later(uint64_t handle, FilePrepared done, const Result<>& opened);
    void close_if_unused(Destination& destination);
    void schedule_deferred_work();
    void do_deferred_work();
    void finish_files(Time finish_began);

    loop::Loop& loop_;
    int out_fd_;
    int error_fd_;
    bool is_init_;
    std::function<void(Destination&)> resume_pipes_;
    Destination out_;
    std::unique_ptr<Destination> separate_error_;
    Destination* error_ = nullptr;
    std::map<std::string, Destination, std::less<>> files_;
    spec::OwnLines own_stream_ = spec::OwnLines::stderr_;
    Level least_level_ = Level::info;
    std::optional<spec::Output> own_file_keys_;
    Destination* own_file_ = nullptr;
    bool own_file_has_lost_lines_ = false;  // since the last report
    std::string own_lines_;
    std::string own_file_lines_;
    std::set<std::string> paths_to_check_;
    std::map<uint64_t, loop::Callback> answers_;  // by the number of the FileHandle
    uint64_t last_handle_ = 0;
    Time waits_paid_off_{};  // see wait_for_last_lines
    std::optional<loop::Deferred> deferred_work_;
};

FileSettings settings_of(const spec::Output& file);

// Takes ownership of a descriptor inherited through an upgrade, and sets close-on-exec again. Fails if it is
// not open. `owner` names it in the error.
Result<UniqueFd> adopt_inherited_fd(int fd, std::string_view owner);

}  // namespace supd::logs
