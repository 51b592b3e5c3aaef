#include "supd/logs/outlets.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"

namespace supd::logs {
namespace {

constexpr size_t said_batch_bytes = 4 * bounds::kib;
// Above what the workers may queue, so that their flood does not crowd out supd's own lines.
constexpr size_t said_queue_bytes = 9 * bounds::mib;

bool are_same_file(int one, int other) {
    struct stat a {};
    struct stat b {};
    return ::fstat(one, &a) == 0 && ::fstat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool is_unused(const Outlet& outlet) {
    return outlet.file && outlet.users == 0 && outlet.sink->backlog() == 0;
}

}  // namespace

Result<UniqueFd> take_inherited(int fd, std::string_view owner) {
    if (::fcntl(fd, F_SETFD, FD_CLOEXEC) < 0) {
        return errno_error("cannot take up descriptor {} for the output of {}", fd, printable(owner));
    }
    return UniqueFd{fd};
}

Outlets::Outlets(loop::Loop& loop, Options options, loop::Callback stdout_caught_up)
    : formatter{.name_prefix = std::move(options.name_prefix)},
      losses(loop,
             [this](std::string_view text) {
                 say(text);
                 send_said();
             }),
      loop_(loop),
      out_fd_(options.out),
      error_fd_(options.error) {
    out_.path = stdout_path;
    attach(out_, out_fd_, std::move(stdout_caught_up));
}

void Outlets::attach(Outlet& outlet, int fd, loop::Callback caught_up) {
    const auto lost = [this, &outlet](size_t lines, std::string_view cause) {
        losses.add(outlet.file ? outlet.path : outlet.path.substr(outlet.path.rfind('/') + 1), lines, cause);
    };
    outlet.sink.emplace(loop_, fd, outlet.file ? Sink::Description::exclusive : Sink::Description::shared,
                        Sink::Events{lost, std::move(caught_up)});
}

Outlet& Outlets::error() {
    if (error_ != nullptr) return *error_;
    // Two queues for one file would cut into each other's lines.
    if (are_same_file(out_fd_, error_fd_)) return *(error_ = &out_);
    separate_error_ = std::make_unique<Outlet>();
    error_ = separate_error_.get();
    error_->path = stderr_path;
    attach(*error_, error_fd_, [] {});
    return *error_;
}

Outlet* Outlets::find(std::string_view path) {
    if (path == stdout_path) return &out_;
    if (path == stderr_path) return &error();
    const auto found = files_.find(path);
    return found == files_.end() ? nullptr : &found->second;
}

Outlet& Outlets::add_file(const std::string& path, UniqueFd fd) {
    Outlet& outlet = files_[path];
    outlet.path = path;
    outlet.file.emplace(path, std::move(fd));
    attach(outlet, outlet.file->fd(), [this] {
        files_caught_up_ = true;
        tidy_soon();
    });
    return outlet;
}

Result<Outlet*> Outlets::open_file(const spec::Output& output) {
    Outlet* outlet = find(output.path);
    if (outlet == nullptr) {
        auto fd = LogFile::open(output.path);
        if (!fd) return fd.error();
        outlet = &add_file(output.path, std::move(*fd));
    }
    if (outlet->file) {
        outlet->file->max_size = output.max_size;
        outlet->file->keep = output.keep;
    }
    return outlet;
}

void Outlets::close_if_unused(Outlet& outlet) {
    if (is_unused(outlet)) files_.erase(files_.find(outlet.path));
}

void Outlets::close_unused() {
    std::erase_if(files_, [](const auto& entry) { return is_unused(entry.second); });
}

void Outlets::write(Outlet& outlet, std::string_view lines, size_t queue_limit) {
    if (lines.empty()) return;
    send_said();  // "started web" comes before web's first line
    if (!outlet.file) return outlet.sink->write(lines, queue_limit);
    while (!lines.empty()) {
        const auto fitting = outlet.file->make_room(lines);
        if (!fitting && !outlet.rotation_failed) say(fitting.error().message + "; it grows past max_size");
        outlet.rotation_failed = !fitting;
        const std::string_view part = fitting ? *fitting : lines;
        outlet.sink->write(part, queue_limit);
        lines.remove_prefix(part.size());
    }
}

void Outlets::say(std::string_view text) {
    const WallTime time = WallTime::clock::now();
    while (!text.empty()) formatter.append(said_, time, "supd", printable(take_line(text)) + '\n');
    if (said_.size() >= said_batch_bytes) return send_said();
    tidy_soon();
}

void Outlets::send_said() {
    if (said_.empty()) return;
    std::string lines;
    lines.swap(said_);
    error().sink->write(lines, said_queue_bytes);
}

void Outlets::tidy_soon() {
    if (!next_turn_) {
        next_turn_.emplace(loop_, [this] {
            send_said();
            if (std::exchange(files_caught_up_, false)) close_unused();
        });
    }
    next_turn_->schedule();
}

void Outlets::finish(Time since) {
    send_said();
    for (auto& entry : files_) entry.second.sink->wait_until_sent(since);
    out_.sink->wait_until_sent(since);
    losses.report();
    if (error_ != nullptr) error_->sink->wait_until_sent(since);
}

void Outlets::save(Saved& saved) {
    send_said();
    losses.report();
    for (const auto& [path, outlet] : files_) {
        const LogFile& file = *outlet.file;
        saved.files.push_back({file.fd(), path, file.max_size, file.keep, outlet.sink->unsent()});
    }
    saved.unsent_stdout = out_.sink->unsent();
    if (separate_error_) saved.unsent_stderr = separate_error_->sink->unsent();
    saved.lines_lost = losses.total;
}

Result<> Outlets::restore(const Saved& saved) {
    losses.total += saved.lines_lost;
    out_.sink->write(saved.unsent_stdout, SIZE_MAX);
    error().sink->write(saved.unsent_stderr, SIZE_MAX);
    Result<> outcome;
    for (const SavedFile& file : saved.files) {
        auto fd = find(file.path) == nullptr
                      ? take_inherited(file.fd, file.path)
                      : Result<UniqueFd>{failure("log file {} is open already", printable(file.path))};
        if (!fd) {
            if (outcome) outcome = fd.error();
            continue;
        }
        Outlet& outlet = add_file(file.path, std::move(*fd));
        outlet.file->max_size = file.max_size;
        outlet.file->keep = file.keep;
        outlet.sink->write(file.unsent, SIZE_MAX);
    }
    return outcome;
}

}  // namespace supd::logs
