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

constexpr size_t running_queue_bytes = bounds::mib;
constexpr size_t exit_queue_bytes = 8 * bounds::mib;

// A child supd has split its lines already, but JSON escaping may have turned each byte into six.
constexpr size_t pass_through_line_bytes = 7 * bounds::line_bytes;

int fd_of(StreamId id) { return static_cast<int>(id & INT32_MAX); }

}  // namespace

Streams::ReadState& Streams::Stream::ensure_read_state() {
    if (!read_state) read_state = std::make_unique<ReadState>();
    return *read_state;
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
    // Opening /dev/stdout checks the pipe's mode, and must still work after a worker changes its own user.
    ::fchmod(ends[0], 0666);
    Stream stream{std::string{name}, &destination, nullptr, ++last_serial_, pass_through};
    if (auto adopted = adopt(UniqueFd{ends[0]}, std::move(stream)); !adopted) return adopted.error();
    return OpenStream{StreamId{last_serial_} << 32 | static_cast<StreamId>(ends[0]), std::move(write_end)};
}

Result<> Streams::adopt(UniqueFd read_end, Stream stream) {
    stream.pausable = stream.destination == &destinations_.out();
    if (auto added = add_to_poll_set(read_end.get(), stream.pausable); !added) return added;
    const auto fd = static_cast<size_t>(read_end.release());
    if (fd >= by_fd_.size()) by_fd_.resize(fd + 1);
    ++stream.destination->stream_count;
    by_fd_[fd] = std::move(stream);
    return {};
}

Result<> Streams::add_to_poll_set(int fd, bool pausable) {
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
    if (stream.destination != &destinations_.out() || stream.pausable == pausable ||
        !add_to_poll_set(fd, pausable))
        return;
    (stream.pausable ? pausable_ : unpausable_)->remove(fd);
    stream.pausable = pausable;
}

void Streams::close(int fd) {
    const Stream stream = std::exchange(by_fd_[fd], {});
    if (throttle_) throttle_->note_closed(fd);
    ::close(fd);
    --stream.destination->stream_count;
    destinations_.close_if_unused(*stream.destination);
}

Streams::Stream* Streams::find(StreamId id) {
    const auto fd = static_cast<size_t>(fd_of(id));
    if (fd >= by_fd_.size() || by_fd_[fd].destination == nullptr || by_fd_[fd].serial != id >> 32)
        return nullptr;
    return &by_fd_[fd];
}

void Streams::watch_for_text(StreamId id, std::string text, loop::Callback on_match) {
    Stream* stream = find(id);
    if (stream == nullptr) return;
    stream->ensure_read_state().search.emplace(std::move(text));
    stream->read_state->on_match = std::move(on_match);
    set_pausable(fd_of(id), false);  // another worker's flood must not delay this one's readiness
}

void Streams::cancel_text_watch(StreamId id) {
    Stream* stream = find(id);
    if (stream == nullptr || !stream->read_state) return;
    stream->read_state->search.reset();
    stream->read_state->on_match = nullptr;
    set_pausable(fd_of(id), true);
}

bool Streams::is_blocked_on_stdout() const {
    return overflow_ == spec::LogOverflow::block && destinations_.out().sink->backlog() > 0;
}

void Streams::update_pausing() {
    const auto set_paused = [](loop::PollSet* set, bool paused) {
        if (set != nullptr) paused ? set->pause() : set->resume();
    };
    const bool napping = throttle_ && throttle_->is_pausing();
    set_paused(pausable_.get(), napping || is_blocked_on_stdout());
    set_paused(unpausable_.get(), napping);
}

void Streams::on_readable(int fd) {
    if (static_cast<size_t>(fd) >= by_fd_.size() || by_fd_[fd].destination == nullptr) return;
    if (is_blocked_on_stdout() && destinations_.out().sink->backlog() >= running_queue_bytes)
        set_pausable(fd, true);
    if (!by_fd_[fd].pausable || !is_blocked_on_stdout()) read_once(fd, ReadPhase::running);
    update_pausing();
}

size_t Streams::read_once(int fd, ReadPhase phase) {
    Stream& stream = by_fd_[fd];
    if (!input_) input_.reset(new char[read_bytes]);  // uninitialised, so unused pages take no memory
    // Bound the formatted size: each byte may be an empty line, which gains a time and a name.
    const size_t max_read =
        exit_queue_bytes / (64 + destinations_.formatter.name_prefix.size() + stream.name.size());
    const ssize_t count = ::read(fd, input_.get(), std::min(read_bytes, max_read));
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    if (count <= 0) {
        if (stream.read_state) forward(stream, WallTime::clock::now(), {}, phase);
        close(fd);
        return 0;
    }
    const std::string_view chunk{input_.get(), static_cast<size_t>(count)};
    const WallTime time = WallTime::clock::now();
    ReadState& read_state = stream.ensure_read_state();
    if (!throttle_) {
        throttle_.emplace(
            loop_, [this] { update_pausing(); }, [this] { release_buffers(); });
    }
    if (phase == ReadPhase::running) {
        throttle_->note_read(fd, read_state.read_rate, time, chunk.size());
    } else {
        throttle_->note_final_read(chunk.size());
    }
    forward(stream, time, chunk, phase);
    if (read_state.search && read_state.search->feed(chunk)) {
        read_state.search.reset();
        set_pausable(fd, true);
        std::exchange(read_state.on_match, nullptr)();
    }
    return chunk.size();
}

// Formats the whole lines in `chunk` and writes them. An empty `chunk` flushes the unfinished line.
void Streams::forward(Stream& stream, WallTime time, std::string_view chunk, ReadPhase phase) {
    const auto append_lines = [&](std::string_view lines) {
        if (stream.pass_through) {
            output_ += lines;
        } else {
            destinations_.formatter.append(output_, time, stream.name, lines);
        }
        observer_(stream.name, time, lines);
    };
    LineBuffer& buffer = stream.read_state->buffer;
    if (chunk.empty()) {
        buffer.flush_partial(std::cref(append_lines));
    } else {
        buffer.add(chunk, stream.pass_through ? pass_through_line_bytes : bounds::line_bytes,
                   std::cref(append_lines));
    }
    if (phase == ReadPhase::supd_exit) stream.destination->sink->wait_until_sent(finish_began_);
    destinations_.write(*stream.destination, output_, queue_limit(stream, phase));
    output_.clear();
}

size_t Streams::queue_limit(const Stream& stream, ReadPhase phase) const {
    if (phase == ReadPhase::worker_exit) return exit_queue_bytes;
    // In these cases the queue needs no limit: reading pauses, or `forward` waits, until it is empty.
    const bool blocks = stream.destination == &destinations_.out() && overflow_ == spec::LogOverflow::block;
    return blocks || phase == ReadPhase::supd_exit ? SIZE_MAX : running_queue_bytes;
}

void Streams::read_remaining(int fd, ReadPhase phase) {
    // A silent worker's pipe is at end of file on the first read. Another process may hold the pipe and write
    // for ever, so read only the bytes that are there now, and once more to see the end of file.
    if (read_once(fd, phase) > 0) {
        int waiting = 0;
        ::ioctl(fd, FIONREAD, &waiting);
        for (size_t taken = 0; taken <= static_cast<size_t>(waiting);) {
            const size_t count = read_once(fd, phase);
            if (count == 0) break;
            taken += count;
        }
    }
    if (by_fd_[fd].read_state) forward(by_fd_[fd], WallTime::clock::now(), {}, phase);
}

void Streams::drain(StreamId id) {
    if (find(id) == nullptr) return;
    read_remaining(fd_of(id), ReadPhase::worker_exit);
    cancel_text_watch(id);
}

void Streams::release_buffers() {
    input_.reset();
    std::string{}.swap(output_);
    ::malloc_trim(0);
}

void Streams::finish(Time finish_began) {
    finish_began_ = finish_began;
    for (size_t fd = 0; fd < by_fd_.size(); ++fd) {
        if (by_fd_[fd].destination == nullptr) continue;
        if (by_fd_[fd].read_state) by_fd_[fd].read_state->search.reset();
        read_remaining(static_cast<int>(fd), ReadPhase::supd_exit);
    }
}

void Streams::save(Saved& saved) const {
    saved.last_serial = last_serial_;
    for (size_t fd = 0; fd < by_fd_.size(); ++fd) {
        const Stream& stream = by_fd_[fd];
        if (stream.destination == nullptr) continue;
        saved.streams.push_back({static_cast<int>(fd), stream.serial, stream.name, stream.destination->path,
                                 stream.pass_through,
                                 stream.read_state ? stream.read_state->buffer.partial : ""});
    }
}

Result<> Streams::restore(const Saved& saved) {
    last_serial_ = saved.last_serial;
    const auto restore_stream = [&](const SavedStream& old) -> Result<> {
        auto fd = adopt_inherited_fd(old.fd, old.name);
        if (!fd) return fd.error();
        Stream stream{old.name, destinations_.find(old.path), nullptr, old.serial, old.pass_through};
        if (stream.destination == nullptr) {
            return failure("the log file {} of {} is not open", printable(old.path), printable(old.name));
        }
        if (!old.partial.empty()) stream.ensure_read_state().buffer.partial = old.partial;
        return adopt(std::move(*fd), std::move(stream));
    };
    Result<> outcome;
    for (const SavedStream& old : saved.streams) {
        if (auto taken = restore_stream(old); outcome) outcome = std::move(taken);
    }
    return outcome;
}

}  // namespace supd::logs
