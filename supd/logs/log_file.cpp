#include "supd/logs/log_file.hpp"

#include "supd/base/bounds.hpp"
#include "supd/logs/format.hpp"

namespace supd::logs {
namespace {

constexpr size_t batch_bytes = 256 * bounds::kib;
constexpr Duration stall_time = 250ms;
constexpr Duration retry_interval = 100ms;

}  // namespace

LogFile::LogFile(loop::Loop& loop, std::string path, EarlierFile earlier, Events events)
    : loop_(loop),
      path_(std::move(path)),
      real_path_(earlier.real_path),
      events_(std::move(events)),
      file_(std::make_shared<RotatingFile>(path_, std::move(earlier))),
      fd_(file_->fd()),
      retry_(loop, [this] {
          if (backlog_ > 0) start_call();
      }) {}

LogFile::~LogFile() {
    sink_.reset();
    if (fd_ < 0 && !call_) return;
    auto close = [file = std::move(file_)]() mutable {
        file.reset();
        return Result<>{};
    };
    loop::BlockingCall::start(loop_, std::move(close), [](const Result<>&) {}).detach();
}

void LogFile::open() {
    if (!is_open_) start_call();
}

void LogFile::reopen() {
    if (!is_open_ || sink_) return;
    wants_reopen_ = true;
    if (!retry_.is_running()) start_call();
}

void LogFile::clear() {
    if (sink_) return;
    for (const std::string& block : std::exchange(queue_, {})) backlog_ -= block.size();
    wants_clear_ = true;
    if (!retry_.is_running()) start_call();
}

void LogFile::write(std::string_view lines, size_t queue_limit) {
    if (sink_) return sink_->write(lines, queue_limit);
    const std::string_view kept = lines_within(lines, queue_limit - std::min(queue_limit, backlog_));
    if (kept.size() < lines.size())
        events_.lost(count_lines(lines.substr(kept.size())), "its file system is too slow");
    if (kept.empty()) return;
    if (queue_.empty() || queue_.back().size() + kept.size() > batch_bytes) queue_.emplace_back();
    queue_.back() += kept;
    backlog_ += kept.size();
    if (!retry_.is_running()) start_call();
}

bool LogFile::is_stalled() const { return batch_ && loop::now() - batch_began_ >= stall_time; }

void LogFile::start_call() {
    if (call_) return;
    if (!batch_) {
        batch_ = std::make_shared<Batch>();
        batch_began_ = loop::now();
        if (!queue_.empty()) {
            batch_->lines = std::move(queue_.front());
            queue_.pop_front();
        }
    }
    auto work = [file = file_, batch = batch_, wanted = settings, clears = std::exchange(wants_clear_, false),
                 reopens = std::exchange(wants_reopen_, false)]() -> Result<Outcome> {
        const Result<RotatingFile::Kind> kind = file->open(wanted);
        if (!kind) return kind.error();
        if (reopens) std::ignore = file->follow_path();  // the next write reports a failure
        const Result<> cleared = clears ? file->clear() : Result<>{};
        RotatingFile::Problems problems;
        if (*kind == RotatingFile::Kind::on_disk) problems = file->append(batch->lines, batch->done);
        if (!cleared) problems.warning = cleared.error().message;
        return Outcome{file->fd(), *kind, std::move(problems), file->real_path()};
    };
    call_ = loop::BlockingCall::start(loop_, std::move(work),
                                      [this](const Result<Outcome>& outcome) { finish_call(outcome); });
}

void LogFile::finish_call(const Result<Outcome>& outcome) {
    call_ = {};
    if (!is_open_) events_.open_finished(outcome ? Result<>{} : outcome.error());
    if (outcome) {
        is_open_ = true;
        fd_ = outcome->fd;
        real_path_ = outcome->real_path;
        if (outcome->kind != RotatingFile::Kind::on_disk) return hand_to_sink(outcome->kind);
        const RotatingFile::Problems& problems = outcome->problems;
        if (!problems.warning.empty()) events_.warning(problems.warning);
        if (problems.lost_lines > 0) events_.lost(problems.lost_lines, problems.cause_of_loss);
    } else if (!batch_->lines.empty()) {
        if (outcome.error().is_shortage()) return retry_.start(retry_interval);
        events_.lost(count_lines(batch_->rest()), outcome.error().message);
    }
    backlog_ -= std::exchange(batch_, nullptr)->lines.size();
    if ((backlog_ > 0 || wants_reopen_ || wants_clear_) && !retry_.is_running()) start_call();
    events_.backlog_shrank();
}

void LogFile::hand_to_sink(RotatingFile::Kind kind) {
    const auto mode = kind == RotatingFile::Kind::pipe_or_terminal ? Sink::WriteMode::nonblocking
                      : kind == RotatingFile::Kind::socket         ? Sink::WriteMode::socket
                                                                   : Sink::WriteMode::direct;
    sink_.emplace(loop_, fd_, mode, Sink::Events{events_.lost, events_.backlog_shrank});
    sink_->write(unwritten(), SIZE_MAX);
    batch_.reset();
    queue_.clear();
    backlog_ = 0;
    events_.backlog_shrank();
}

std::string LogFile::unwritten() const {
    std::string lines{batch_ ? batch_->rest() : ""};
    for (const std::string& block : queue_) lines += block;
    return lines;
}

bool LogFile::wait_for_call(Duration limit, Time deadline) {
    return call_ && call_.wait_until(std::min(after(batch_began_, limit), deadline));
}

void LogFile::count_backlog_as_lost(std::string_view cause) {
    if (const size_t lines = count_lines(unwritten()); lines > 0) events_.lost(lines, cause);
}

SavedFile LogFile::save(Duration limit) {
    if (!is_idle()) retry_.start(0ms);
    wait_for_call(limit);
    return {fd_, path_, settings, sink_ ? sink_->unsent() : unwritten(), real_path_};
}

}  // namespace supd::logs
