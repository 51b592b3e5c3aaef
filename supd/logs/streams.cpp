#include "supd/logs/streams.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"

namespace supd::logs {
namespace {

constexpr size_t read_bytes = 128 * bounds::kib;
static_assert(read_bytes <= bounds::line_bytes);

constexpr size_t live_queue_bytes = bounds::mib;
constexpr size_t exit_queue_bytes = 8 * bounds::mib;

// A child supd has split its lines already, and JSON may have made each byte six.
constexpr size_t pass_through_line_bytes = 7 * bounds::line_bytes;

int fd_of(StreamId id) { return static_cast<int>(id & INT32_MAX); }

}  // namespace

Streams::Activity& Streams::Stream::active() {
    if (!activity) activity = std::make_unique<Activity>();
    return *activity;
}

Streams::Streams(loop::Loop& loop, Destinations& destinations, const spec::LogOverflow& overflow,
                 Observer observer)
    : loop_(loop), destinations_(destinations), overflow_(overflow), observer_(std::move(observer)) {
    static_assert(sizeof(Stream) <= 64, "the cost of a silent worker");
}

Streams::~Streams() {
    for (size_t fd = 0; fd < by_fd_.size(); ++fd) {
        if (by_fd_[fd].destination != nullptr) ::close(static_cast<int>(fd));
    }
}

Result<OpenStream> Streams::open(std::string_view name, Destination& destination, bool pass_through) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) < 0) return errno_error("cannot make a pipe for its output");
    UniqueFd write_end{ends[1]};
    ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    // Opening /dev/stdout checks this mode, and a worker may change its user by itself.
    ::fchmod(ends[0], 0666);
    Stream stream{std::string{name}, &destination, nullptr, ++last_serial_, pass_through};
    if (auto adopted = adopt(UniqueFd{ends[0]}, std::move(stream)); !adopted) return adopted.error();
    return OpenStream{StreamId{last_serial_} << 32 | static_cast<StreamId>(ends[0]), std::move(write_end)};
}

Result<> Streams::adopt(UniqueFd read_end, Stream stream) {
    stream.pausable = stream.destination == &destinations_.out();
    if (auto polled = poll(read_end.get(), stream.pausable); !polled) return polled;
    const auto fd = static_cast<size_t>(read_end.release());
    if (fd >= by_fd_.size()) by_fd_.resize(fd + 1);
    ++stream.destination->users;
    by_fd_[fd] = std::move(stream);
    return {};
}

Result<> Streams::poll(int fd, bool pausable) {
    auto& set = pausable ? pausable_ : unpausable_;
    if (!set) {
        auto made = loop::PollSet::create(loop_, [this](int ready) { on_readable(ready); });
        if (!made) return made.error();
        set = std::move(*made);
    }
    return set->add(fd, loop::readable);
}

void Streams::set_pausable(int fd, bool pausable) {
    Stream& stream = by_fd_[fd];
    if (stream.destination != &destinations_.out() || stream.pausable == pausable || !poll(fd, pausable))
        return;
    (stream.pausable ? pausable_ : unpausable_)->remove(fd);
    stream.pausable = pausable;
}

void Streams::close(int fd) {
    const Stream stream = std::exchange(by_fd_[fd], {});
    if (throttle_) throttle_->note_closed(fd);
    ::close(fd);
    --stream.destination->users;
    destinations_.close_if_unused(*stream.destination);
}

Streams::Stream* Streams::find(StreamId id) {
    const auto fd = static_cast<size_t>(fd_of(id));
    if (fd >= by_fd_.size() || by_fd_[fd].destination == nullptr || by_fd_[fd].serial != id >> 32)
        return nullptr;
    return &by_fd_[fd];
}

void Streams::watch_for(StreamId id, std::string text, loop::Callback seen) {
    Stream* stream = find(id);
    if (stream == nullptr) return;
    stream->active().search.emplace(std::move(text));
    stream->activity->seen = std::move(seen);
    set_pausable(fd_of(id), false);  // a start must not hang on another worker's flood
}

void Streams::stop_watching(StreamId id) {
    Stream* stream = find(id);
    if (stream == nullptr || !stream->activity) return;
    stream->activity->search.reset();
    stream->activity->seen = nullptr;
    set_pausable(fd_of(id), true);
}

bool Streams::is_held_up() const {
    return overflow_ == spec::LogOverflow::block && destinations_.out().sink->backlog() > 0;
}

void Streams::regulate() {
    const auto set_paused = [](loop::PollSet* set, bool paused) {
        if (set != nullptr) paused ? set->pause() : set->resume();
    };
    const bool napping = throttle_ && throttle_->is_napping();
    set_paused(pausable_.get(), napping || is_held_up());
    set_paused(unpausable_.get(), napping);
}

void Streams::on_readable(int fd) {
    if (static_cast<size_t>(fd) >= by_fd_.size() || by_fd_[fd].destination == nullptr) return;
    if (is_held_up() && destinations_.out().sink->backlog() >= live_queue_bytes) set_pausable(fd, true);
    if (!by_fd_[fd].pausable || !is_held_up()) read_once(fd, Reading::live);
    regulate();
}

size_t Streams::read_once(int fd, Reading reading) {
    Stream& stream = by_fd_[fd];
    if (!input_) input_.reset(new char[read_bytes]);  // untouched, so only the pages in use take memory
    // Each byte may be an empty line, and gain a time and a name.
    const size_t most =
        exit_queue_bytes / (64 + destinations_.formatter.name_prefix.size() + stream.name.size());
    const ssize_t count = ::read(fd, input_.get(), std::min(read_bytes, most));
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    if (count <= 0) {
        if (stream.activity) carry(stream, WallTime::clock::now(), {}, reading);
        close(fd);
        return 0;
    }
    const std::string_view piece{input_.get(), static_cast<size_t>(count)};
    const WallTime time = WallTime::clock::now();
    Activity& activity = stream.active();
    if (!throttle_) {
        throttle_.emplace(
            loop_, [this] { regulate(); }, [this] { release_buffers(); });
    }
    if (reading == Reading::live) {
        throttle_->note_read(fd, activity.flow, time, piece.size());
    } else {
        throttle_->note_last_read(piece.size());
    }
    carry(stream, time, piece, reading);
    if (activity.search && activity.search->found_after(piece)) {
        activity.search.reset();
        set_pausable(fd, true);
        std::exchange(activity.seen, nullptr)();
    }
    return piece.size();
}

// An empty piece ends the unfinished line.
void Streams::carry(Stream& stream, WallTime time, std::string_view piece, Reading reading) {
    const auto take = [&](std::string_view lines) {
        if (stream.pass_through) {
            output_ += lines;
        } else {
            destinations_.formatter.append(output_, time, stream.name, lines);
        }
        observer_(stream.name, time, lines);
    };
    LineBuffer& buffer = stream.activity->buffer;
    if (piece.empty()) {
        buffer.end_line(std::cref(take));
    } else {
        buffer.add(piece, stream.pass_through ? pass_through_line_bytes : bounds::line_bytes,
                   std::cref(take));
    }
    if (reading == Reading::at_finish) stream.destination->sink->wait_until_sent(finish_began_);
    destinations_.write(*stream.destination, output_, queue_limit(stream, reading));
    output_.clear();
}

size_t Streams::queue_limit(const Stream& stream, Reading reading) const {
    if (reading == Reading::at_exit) return exit_queue_bytes;
    // Here it is the pause, or the wait, that bounds the queue.
    const bool blocks = stream.destination == &destinations_.out() && overflow_ == spec::LogOverflow::block;
    return blocks || reading == Reading::at_finish ? SIZE_MAX : live_queue_bytes;
}

void Streams::read_rest(int fd, Reading reading) {
    // A silent worker's pipe ends at the first read. A stranger may write on for ever, so after that
    // only what is there now is read, and one read more to meet the end.
    if (read_once(fd, reading) > 0) {
        int waiting = 0;
        ::ioctl(fd, FIONREAD, &waiting);
        for (size_t taken = 0; taken <= static_cast<size_t>(waiting);) {
            const size_t count = read_once(fd, reading);
            if (count == 0) break;
            taken += count;
        }
    }
    if (by_fd_[fd].activity) carry(by_fd_[fd], WallTime::clock::now(), {}, reading);
}

void Streams::drain(StreamId id) {
    if (find(id) == nullptr) return;
    read_rest(fd_of(id), Reading::at_exit);
    stop_watching(id);
}

void Streams::release_buffers() {
    input_.reset();
    std::string{}.swap(output_);
    ::malloc_trim(0);
}

void Streams::finish(Time since) {
    finish_began_ = since;
    for (size_t fd = 0; fd < by_fd_.size(); ++fd) {
        if (by_fd_[fd].destination == nullptr) continue;
        if (by_fd_[fd].activity) by_fd_[fd].activity->search.reset();
        read_rest(static_cast<int>(fd), Reading::at_finish);
    }
}

void Streams::save(Saved& saved) const {
    saved.last_serial = last_serial_;
    for (size_t fd = 0; fd < by_fd_.size(); ++fd) {
        const Stream& stream = by_fd_[fd];
        if (stream.destination == nullptr) continue;
        saved.streams.push_back({static_cast<int>(fd), stream.serial, stream.name, stream.destination->path,
                                 stream.pass_through,
                                 stream.activity ? stream.activity->buffer.partial : ""});
    }
}

Result<> Streams::restore(const Saved& saved) {
    last_serial_ = saved.last_serial;
    const auto take_up = [&](const SavedStream& old) -> Result<> {
        auto fd = take_inherited(old.fd, old.name);
        if (!fd) return fd.error();
        Stream stream{old.name, destinations_.find(old.path), nullptr, old.serial, old.pass_through};
        if (stream.destination == nullptr) {
            return failure("the log file {} of {} is not open", printable(old.path), printable(old.name));
        }
        if (!old.partial.empty()) stream.active().buffer.partial = old.partial;
        return adopt(std::move(*fd), std::move(stream));
    };
    Result<> outcome;
    for (const SavedStream& old : saved.streams) {
        if (auto taken = take_up(old); outcome) outcome = std::move(taken);
    }
    return outcome;
}

}  // namespace supd::logs
