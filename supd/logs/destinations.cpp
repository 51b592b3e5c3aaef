#include "supd/logs/destinations.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"

namespace supd::logs {
namespace {

constexpr size_t own_lines_batch_bytes = 4 * bounds::kib;
// Larger than the workers' queue limit, so that their output cannot crowd out supd's own lines.
constexpr size_t own_lines_queue_bytes = 9 * bounds::mib;

bool are_same_file(int one, int other) {
    struct stat a {};
    struct stat b {};
    return ::fstat(one, &a) == 0 && ::fstat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool is_unused(const Destination& destination) {
    return destination.file && destination.stream_count == 0 && destination.sink->backlog() == 0;
}

}  // namespace

Result<UniqueFd> adopt_inherited_fd(int fd, std::string_view owner) {
    if (::fcntl(fd, F_SETFD, FD_CLOEXEC) < 0) {
        return errno_error("cannot restore descriptor {} for the output of {}", fd, printable(owner));
    }
    return UniqueFd{fd};
}

Destinations::Destinations(loop::Loop& loop, Options options, loop::Callback stdout_queue_emptied)
    : formatter{.name_prefix = std::move(options.name_prefix)},
      losses(loop,
             [this](std::string_view text) {
                 log(text);
                 flush_own_lines();
             }),
      loop_(loop),
      out_fd_(options.out),
      error_fd_(options.error) {
    out_.path = stdout_path;
    create_sink(out_, out_fd_, std::move(stdout_queue_emptied));
}

void Destinations::create_sink(Destination& destination, int fd, loop::Callback queue_emptied) {
    const auto lost = [this, &destination](size_t lines, std::string_view cause) {
        losses.add(
            destination.file ? destination.path : destination.path.substr(destination.path.rfind('/') + 1),
            lines, cause);
    };
    destination.sink.emplace(
        loop_, fd, destination.file ? Sink::FileDescription::exclusive : Sink::FileDescription::shared,
        Sink::Events{lost, std::move(queue_emptied)});
}

Destination& Destinations::error() {
    if (error_ != nullptr) return *error_;
    // With two queues for one file, partly written lines would be interleaved.
    if (are_same_file(out_fd_, error_fd_)) return *(error_ = &out_);
    separate_error_ = std::make_unique<Destination>();
    error_ = separate_error_.get();
    error_->path = stderr_path;
    create_sink(*error_, error_fd_, [] {});
    return *error_;
}

Destination* Destinations::find(std::string_view path) {
    if (path == stdout_path) return &out_;
    if (path == stderr_path) return &error();
    const auto found = files_.find(path);
    return found == files_.end() ? nullptr : &found->second;
}

Destination& Destinations::add_file(const std::string& path, UniqueFd fd) {
    Destination& destination = files_[path];
    destination.path = path;
    destination.file.emplace(path, std::move(fd));
    create_sink(destination, destination.file->fd(), [this] {
        file_queue_emptied_ = true;
        schedule_deferred_work();
    });
    return destination;
}

Result<Destination*> Destinations::open_file(const spec::Output& output) {
    Destination* destination = find(output.path);
    if (destination == nullptr) {
        auto fd = RotatingFile::open(output.path);
        if (!fd) return fd.error();
        destination = &add_file(output.path, std::move(*fd));
    }
    if (destination->file) {
        destination->file->max_size = output.max_size;
        destination->file->keep = output.keep;
    }
    return destination;
}

void Destinations::close_if_unused(Destination& destination) {
    if (is_unused(destination)) files_.erase(files_.find(destination.path));
}

void Destinations::close_unused() {
    std::erase_if(files_, [](const auto& entry) { return is_unused(entry.second); });
}

void Destinations::write(Destination& destination, std::string_view lines, size_t queue_limit) {
    if (lines.empty()) return;
    flush_own_lines();  // "started web" comes before web's first line
    if (!destination.file) return destination.sink->write(lines, queue_limit);
    while (!lines.empty()) {
        const auto fitting = destination.file->rotate_and_fit(lines);
        if (!fitting && !destination.rotation_failed)
            log(fitting.error().message + "; it grows past max_size");
        destination.rotation_failed = !fitting;
        const std::string_view part = fitting ? *fitting : lines;
        destination.sink->write(part, queue_limit);
        lines.remove_prefix(part.size());
    }
}

void Destinations::log(std::string_view text) {
    const WallTime time = WallTime::clock::now();
    while (!text.empty()) formatter.append(own_lines_, time, "supd", printable(take_line(text)) + '\n');
    if (own_lines_.size() >= own_lines_batch_bytes) return flush_own_lines();
    schedule_deferred_work();
}

void Destinations::flush_own_lines() {
    if (own_lines_.empty()) return;
    std::string lines;
    lines.swap(own_lines_);
    error().sink->write(lines, own_lines_queue_bytes);
}

void Destinations::schedule_deferred_work() {
    if (!deferred_work_) {
        deferred_work_.emplace(loop_, [this] {
            flush_own_lines();
            if (std::exchange(file_queue_emptied_, false)) close_unused();
        });
    }
    deferred_work_->schedule();
}

void Destinations::finish(Time finish_began) {
    flush_own_lines();
    for (auto& entry : files_) entry.second.sink->wait_until_sent(finish_began);
    out_.sink->wait_until_sent(finish_began);
    losses.report();
    if (error_ != nullptr) error_->sink->wait_until_sent(finish_began);
}

void Destinations::save(Saved& saved) {
    flush_own_lines();
    losses.report();
    for (const auto& [path, destination] : files_) {
        const RotatingFile& file = *destination.file;
        saved.files.push_back({file.fd(), path, file.max_size, file.keep, destination.sink->unsent()});
    }
    saved.unsent_stdout = out_.sink->unsent();
    if (separate_error_) saved.unsent_stderr = separate_error_->sink->unsent();
    saved.lines_lost = losses.total;
}

Result<> Destinations::restore(const Saved& saved) {
    losses.total += saved.lines_lost;
    out_.sink->write(saved.unsent_stdout, SIZE_MAX);
    error().sink->write(saved.unsent_stderr, SIZE_MAX);
    Result<> outcome;
    for (const SavedFile& file : saved.files) {
        auto fd = find(file.path) == nullptr
                      ? adopt_inherited_fd(file.fd, file.path)
                      : Result<UniqueFd>{failure("log file {} is open already", printable(file.path))};
        if (!fd) {
            if (outcome) outcome = fd.error();
            continue;
        }
        Destination& destination = add_file(file.path, std::move(*fd));
        destination.file->max_size = file.max_size;
        destination.file->keep = file.keep;
        destination.sink->write(file.unsent, SIZE_MAX);
    }
    return outcome;
}

}  // namespace supd::logs
