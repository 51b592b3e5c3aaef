#include "supd/logs/destinations.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "supd/base/bounds.hpp"
#include "supd/base/journald.hpp"
#include "supd/base/text.hpp"

namespace supd::logs {
namespace {

constexpr Duration longest_wait_for_last_lines = 50ms;
constexpr Duration file_stall_timeout = 2s;  // at exit and in an upgrade
// An answer to `prepare_file` may start a worker, and a thousand of them may share the file.
constexpr Duration longest_batch_of_answers = 5ms;

bool are_same_file(int one, int other) {
    struct stat a {};
    struct stat b {};
    return ::fstat(one, &a) == 0 && ::fstat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool is_unused(const Destination& destination) {
    return destination.file && destination.users == 0 && destination.file->is_idle();
}

}  // namespace

FileSettings settings_of(const spec::Output& file) {
    return {file.max_size, file.keep, file.create_mode, file.owner_only, file.verbatim};
}

Result<UniqueFd> adopt_inherited_fd(int fd, std::string_view owner) {
    if (::fcntl(fd, F_SETFD, FD_CLOEXEC) < 0) {
        return errno_error("cannot restore descriptor {} for the output of {}", fd, printable(owner));
    }
    return UniqueFd{fd};
}

Destinations::Destinations(loop::Loop& loop, Options options, std::function<void(Destination&)> resume_pipes)
    : formatter{.name_prefix = std::move(options.name_prefix)},
      losses(loop, std::bind_front(&Destinations::log_losses, this)),
      loop_(loop),
      out_fd_(options.out),
      error_fd_(options.error),
      is_init_(options.is_init),
      resume_pipes_(std::move(resume_pipes)) {
    create_sink(out_, stdout_path, out_fd_);
}

void Destinations::create_sink(Destination& destination, std::string_view path, int fd) {
    const auto lost = [this, name = std::string{path.substr(path.rfind('/') + 1)}](
                          size_t lines, std::string_view cause) { losses.add(name, lines, cause); };
    destination.path = path;
    destination.is_journald = journald::receives(fd);
    destination.standard_stream =
        std::make_unique<Sink>(loop_, fd, Sink::WriteMode::undecided,
                               Sink::Events{lost, [this, &destination] { check_later(destination); }});
}

Destination& Destinations::error() {
    if (error_ != nullptr) return *error_;
    // With two queues for one file, partly written lines would be interleaved.
    if (are_same_file(out_fd_, error_fd_)) return *(error_ = &out_);
    separate_error_ = std::make_unique<Destination>();
    error_ = separate_error_.get();
    create_sink(*error_, stderr_path, error_fd_);
    return *error_;
}

Destination* Destinations::find(std::string_view path) {
    if (path == stdout_path) return &out_;
    if (path == stderr_path) return &error();
    const auto found = files_.find(path);
    return found == files_.end() ? nullptr : &found->second;
}

LogFile::Events Destinations::events_of(Destination& destination) {
    const auto open_finished = [this, &destination](const Result<>& opened) {
        for (auto& [handle, done] : std::exchange(destination.awaiting_open, {}))
            answer_later(handle, std::move(done), opened);
    };
    const auto lost = [this, &destination](size_t lines, std::string_view cause) {
        if (&destination == own_file_) own_file_has_lost_lines_ = true;
        losses.add(destination.path, lines, cause);
    };
    return {.open_finished = open_finished,
            .lost = lost,
            .warning = [this](std::string_view text) { log(text); },
            .backlog_shrank = [this, &destination] { check_later(destination); }};
}

Destination& Destinations::open_file(const std::string& path, const FileSettings& settings,
                                     EarlierFile earlier) {
    Destination* destination = find(path);
    if (destination == nullptr) {
        destination = &files_[path];
        destination->path = path;
        destination->file.emplace(loop_, path, std::move(earlier), events_of(*destination));
    }
    if (destination->file) {
        destination->file->settings = settings;
        destination->file->open();
    }
    return *destination;
}

// supd's own streams are written to as they are, since a socket, or another user's pipe, cannot be opened
// again.
std::string Destinations::path_of(const spec::Output& file) const {
    constexpr std::string_view of_init = "/proc/1/fd/";
    if (!is_init_ || !file.path.starts_with(of_init)) return file.path;
    const std::string number = file.path.substr(of_init.size());
    if (number == "1") return std::string{stdout_path};
    return number == "2" ? std::string{stderr_path} : "/dev/fd/" + number;
}

Destination& Destinations::open(const spec::Output& output) {
    if (output.kind != spec::Output::Kind::file) return out_;
    // A file with a `mode` or an `owner` has just been made, and is reopened, so that no planted link is
    // followed.
    const std::string path = path_of(output);
    return open_file(path, settings_of(output),
                     {.real_path = output.has_permissions() || output.owner_only ? path : ""});
}

FileHandle Destinations::prepare_file(const spec::Output& output, FilePrepared done) {
    Destination& destination = open(output);
    const uint64_t handle = ++last_handle_;
    if (destination.file && !destination.file->is_open()) {
        destination.awaiting_open.emplace(handle, std::move(done));
    } else {
        answer_later(handle, std::move(done), {});
    }
    ++destination.users;
    return FileHandle{[this, &destination, handle] {
        answers_.erase(handle);
        destination.awaiting_open.erase(handle);
        release(destination);
    }};
}

void Destinations::answer_later(uint64_t handle, FilePrepared done, const Result<>& opened) {
    answers_.emplace(handle, [done = std::move(done), opened] { done(opened); });
    schedule_deferred_work();
}

void Destinations::reopen_files() {
    for (auto& [path, destination] : files_) {
        if (destination.file) destination.file->reopen();
    }
}

void Destinations::release(Destination& destination) {
    --destination.users;
    close_if_unused(destination);
}

void Destinations::check_later(Destination& destination) {
    if (destination.paused_pipes.empty() && !is_unused(destination)) return;
    paths_to_check_.insert(destination.path);
    schedule_deferred_work();
}

void Destinations::close_if_unused(Destination& destination) {
    if (is_unused(destination)) files_.erase(files_.find(destination.path));
}

LinePrinter* Destinations::terminal_of(Destination& destination) {
    Sink* sink = destination.sink();
    if (sink == nullptr || sink->terminal() == nullptr) return nullptr;
    flush_own_lines();
    if (formatter.format != spec::LogFormat::json) return sink->terminal();
    sink->end_unfinished_line();  // a reload may have changed the format
    return nullptr;
}

void Destinations::set_format(spec::LogFormat format) {
    // The journal has times and colours of its own, and is to keep every line.
    if (format == spec::LogFormat::pretty && (out_.is_journald || error().is_journald))
        format = spec::LogFormat::text;
    if (repeats && format != spec::LogFormat::pretty) {
        repeats->release_all();
        repeats.reset();
    }
    formatter.format = format;
    if (repeats || format != spec::LogFormat::pretty) return;
    const auto show_output = [this](Destination& destination, const WorkerLines& lines) {
        flush_own_lines();
        std::string text;
        lay_out_pretty(text, destination, lines);
        write(destination, text, own_lines_queue_bytes);
    };
    repeats.emplace(loop_, RepeatFilter::Show{show_output, std::bind_front(&Destinations::log_at, this)});
}

void Destinations::append_pretty(std::string& out, Destination& destination, const WorkerLines& lines) {
    if (repeats && !lines.is_from_child_supd && repeats->hold(destination, lines)) return;
    flush_own_lines();  // those that were held
    lay_out_pretty(out, destination, lines);
}

void Destinations::lay_out_pretty(std::string& out, Destination& destination, const WorkerLines& lines) {
    if (formatter.name_prefix.empty()) return pretty.append(out, *destination.sink(), lines);
    // A supervisor process leaves the layout to the supd whose output it ends up in.
    if (lines.is_from_child_supd) {
        out += lines.text;
    } else {
        formatter.append(out, lines.time, lines.name, lines.text);
    }
}

void Destinations::write(Destination& destination, std::string_view lines, size_t queue_limit) {
    if (lines.empty()) return;
    flush_own_lines();  // "started web" comes before web's first line
    if (destination.file) return destination.file->write(lines, queue_limit);
    destination.standard_stream->write(lines, queue_limit);
}

// A thousand workers may exit together on a slow file system. So each long wait is paid off by ten times as
// long without one, and waits are skipped while more than a second is owed.
void Destinations::wait_for_last_lines(Destination& destination) {
    if (!destination.file || !destination.file->is_calling()) return;
    const Time began = loop::now();
    if (waits_paid_off_ > began + 1s) return;
    while (
        destination.file->wait_for_call(longest_wait_for_last_lines, began + longest_wait_for_last_lines)) {
    }
    const Duration waited = loop::now() - began;
    if (waited > 2ms) waits_paid_off_ = std::max(waits_paid_off_, began) + 10 * waited;
}

void Destinations::schedule_deferred_work() {
    if (!deferred_work_) deferred_work_.emplace(loop_, [this] { do_deferred_work(); });
    deferred_work_->schedule();
}

void Destinations::do_deferred_work() {
    flush_own_lines();
    for (const std::string& path : std::exchange(paths_to_check_, {})) {
        Destination* destination = find(path);
        if (destination == nullptr) continue;
        ++destination->users;  // its last stream may end
        if (!destination->paused_pipes.empty()) resume_pipes_(*destination);
        release(*destination);
    }
    const Time end_of_batch = loop::now() + longest_batch_of_answers;
    while (!answers_.empty()) {
        answers_.extract(answers_.begin()).mapped()();
        if (loop::now() >= end_of_batch) break;
    }
    if (!answers_.empty()) schedule_deferred_work();
}

// The files take turns, so that the waits for those that hang overlap.
void Destinations::finish_files(Time finish_began) {
    std::vector<LogFile*> moving;
    for (auto& entry : files_) moving.push_back(&*entry.second.file);
    while (!moving.empty()) {
        std::erase_if(moving, [](LogFile* file) {
            return file->backlog() == 0 || !file->wait_for_call(file_stall_timeout);
        });
    }
    for (auto& entry : files_) {
        LogFile& file = *entry.second.file;
        file.count_backlog_as_lost(file.is_calling() ? "its file system did not answer for 2s"
                                                     : "there is no thread or descriptor to write it");
        if (Sink* sink = file.sink()) sink->wait_until_sent(finish_began);
    }
}

void Destinations::finish(Time finish_began) {
    if (repeats) repeats->release_all();
    flush_own_lines();
    finish_files(finish_began);
    flush_own_lines();
    out_.sink()->wait_until_sent(finish_began);
    losses.report();
    if (error_ != nullptr) error_->sink()->wait_until_sent(finish_began);
}

void Destinations::save(Saved& saved) {
    if (repeats) repeats->release_all();
    flush_own_lines();
    for (auto& entry : files_) saved.files.push_back(entry.second.file->save(file_stall_timeout));
    flush_own_lines();
    losses.report();
    out_.sink()->end_unfinished_line();
    saved.unsent_stdout = out_.sink()->unsent();
    if (separate_error_) saved.unsent_stderr = separate_error_->sink()->unsent();
    saved.lines_lost = losses.total;
}

Result<> Destinations::restore(const Saved& saved) {
    losses.total += saved.lines_lost;
    out_.sink()->write(saved.unsent_stdout, SIZE_MAX);
    error().sink()->write(saved.unsent_stderr, SIZE_MAX);
    Result<> outcome;
    for (const SavedFile& file : saved.files) {
        if (find(file.path) != nullptr) {
            if (outcome) outcome = failure("log file {} is open already", printable(file.path));
            continue;
        }
        Result<UniqueFd> fd = file.fd < 0 ? UniqueFd{} : adopt_inherited_fd(file.fd, file.path);
        if (!fd && outcome) outcome = fd.error();
        write(open_file(file.path, file.settings, {fd ? std::move(*fd) : UniqueFd{}, file.real_path}),
              file.unsent, SIZE_MAX);
    }
    return outcome;
}

}  // namespace supd::logs
