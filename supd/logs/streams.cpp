#include "supd/logs/streams.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "supd/base/bounds.hpp"
#include "supd/base/escapes.hpp"
#include "supd/base/peek_pipe.hpp"

namespace supd::logs {
namespace {

constexpr size_t read_bytes = 256 * bounds::kib;  // with half as much, a flood is 8% slower
constexpr size_t page_bytes = 4 * bounds::kib;
static_assert(read_bytes <= bounds::line_bytes);

// Under `block`, a file on a disk pauses its pipes at this backlog, which a crash of supd would lose.
constexpr size_t full_file_bytes = 256 * bounds::kib;

// Lines beyond these backlogs are lost.
constexpr size_t running_queue_bytes = bounds::mib;
constexpr size_t urgent_queue_bytes = 4 * bounds::mib;
constexpr size_t exit_queue_bytes = 8 * bounds::mib;
constexpr size_t working_file_queue_bytes = 64 * bounds::mib;

// This much of a stream is searched for a text even when the workers that exited have filled the queue.
constexpr size_t early_search_bytes = 64 * bounds::kib;
constexpr size_t early_search_queue_bytes = exit_queue_bytes + bounds::mib / 2;

// More than a terminal holds. FIONREAD tells of only the first 4 KiB of that.
constexpr int terminal_bytes = 128 * bounds::kib;

constexpr size_t resumed_per_iteration = 32;
constexpr Duration review_interval = 50ms;
constexpr Duration review_interval_per_stream = std::chrono::microseconds{20};

// A child supd has split its lines already, but JSON escaping may have turned each byte into six.
constexpr size_t pass_through_line_bytes = 7 * bounds::line_bytes;

}  // namespace

// The kernel copies a pipe's pages fastest when it takes them whole, and puts them at the start of a cache
// line.
struct Streams::InputBuffer {
    alignas(64) std::array<char, read_bytes> bytes;
};

Streams::ReadState& Streams::Stream::ensure_read_state() {
    if (!read_state) read_state = std::make_unique<ReadState>();
    return *read_state;
}

Streams::Streams(loop::Loop& loop, Destinations& destinations, const spec::LogOverflow& overflow,
                 NameFilter is_urgent, ModesChanged modes_changed, Observer observer)
    : loop_(loop),
      destinations_(destinations),
      overflow_(overflow),
      is_urgent_(std::move(is_urgent)),
      modes_changed_(std::move(modes_changed)),
      observer_(std::move(observer)),
      review_timer_(loop, [this] { review_paused_pipes(); }),
      unfinished_(loop, [this](const UnfinishedLines::Overdue& line) { return show_unfinished(line); }) {
    static_assert(sizeof(Stream) <= 56, "the cost of a silent worker");
}

Streams::~Streams() {
    for (size_t fd = 0; fd < by_fd_.size(); ++fd) {
        if (by_fd_[fd].destination != nullptr) ::close(static_cast<int>(fd));
    }
}

Streams::Stream Streams::stream_for(std::string_view name, const spec::Output& output,
                                    StandardStream origin) {
    return {std::string{name},
            &destinations_.open(output),
            nullptr,
            ++last_serial_,
            false,
            origin,
            output.verbatim,
            output.echo};
}

Result<OpenStream> Streams::open(std::string_view name, const spec::Output& output, StandardStream origin) {
    return open_pipe(stream_for(name, output, origin));
}

Result<OpenStream> Streams::open_pass_through(std::string_view name, StandardStream origin) {
    Destination& destination = origin == StandardStream::out ? destinations_.out() : destinations_.error();
    return open_pipe({std::string{name}, &destination, nullptr, ++last_serial_, true, origin});
}

Result<OpenStream> Streams::open_pipe(Stream stream) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) < 0) return errno_error("cannot make a pipe for its output");
    UniqueFd write_end{ends[1]};
    ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    // Opening /dev/stdout checks the pipe's mode, and must still work after a worker changes its own user.
    ::fchmod(ends[0], 0666);
    if (auto adopted = adopt(UniqueFd{ends[0]}, std::move(stream)); !adopted) return adopted.error();
    return OpenStream{id_of(ends[0]), std::move(write_end)};
}

Result<> Streams::adopt(UniqueFd read_end, Stream stream) {
    if (!poll_set_) {
        auto made = loop::PollSet::create(loop_, [this](int ready) { on_readable(ready); });
        if (!made) return made.error();
        poll_set_ = std::move(*made);
    }
    if (auto added = poll_set_->add(read_end.get(), loop::readable); !added) return added;
    const auto fd = static_cast<size_t>(read_end.release());
    if (fd >= by_fd_.size()) by_fd_.resize(fd + 1);
    ++stream.destination->users;
    if (stream.verbatim) stream.destination->has_verbatim_output = true;
    by_fd_[fd] = std::move(stream);
    return {};
}

void Streams::close(int fd) {
    const Stream stream = std::exchange(by_fd_[fd], {});
    if (throttle_) throttle_->note_closed(fd);
    if (stream.is_paused()) {
        stream.destination->paused_pipes.erase(*stream.read_state->paused_at);
    } else {
        poll_set_->remove(fd);  // closing is not enough while a child that is being spawned holds a copy
    }
    ::close(fd);
    // A pipe usually ends just before its worker is reaped, and `drain` then finds no stream.
    if (stream.read_state) destinations_.wait_for_last_lines(*stream.destination);
    destinations_.release(*stream.destination);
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
    resume(fd_of(id));
}

void Streams::cancel_text_watch(StreamId id) {
    Stream* stream = find(id);
    if (stream == nullptr || !stream->read_state) return;
    stream->read_state->search.reset();
    stream->read_state->on_match = nullptr;
}

// Otherwise stderr, FIFOs and devices are never full: they drop lines instead.
bool Streams::waits_for_reader(const Destination& destination) const {
    return &destination == &destinations_.out() || destination.has_verbatim_output;
}

bool Streams::is_full(Destination& destination) const {
    const bool blocks = overflow_ == spec::LogOverflow::block;
    if (destination.sink() != nullptr && waits_for_reader(destination))
        return blocks && destination.backlog() > 0;
    // Even under `drop`, a flood waits for a disk that works.
    return destination.sink() == nullptr && destination.backlog() >= full_file_bytes &&
           (blocks || !destination.file->is_stalled());
}

bool Streams::is_urgent(const Stream& stream) const {
    Destination& destination = *stream.destination;
    const bool is_working_file = destination.sink() == nullptr && !destination.file->is_stalled();
    return !is_working_file && is_urgent_ && is_urgent_(stream.name);
}

void Streams::pause(int fd) {
    std::list<int>& paused = by_fd_[fd].destination->paused_pipes;
    by_fd_[fd].ensure_read_state().paused_at = paused.insert(paused.end(), fd);
    poll_set_->remove(fd);
    if (!review_timer_.is_running()) review_timer_.start(review_interval);
}

bool Streams::resume(int fd) {
    Stream& stream = by_fd_[fd];
    if (!stream.is_paused() || !poll_set_->add(fd, loop::readable)) return false;
    stream.destination->paused_pipes.erase(*std::exchange(stream.read_state->paused_at, std::nullopt));
    return true;
}

// The pipes are read in turn. Resuming them all would let the same few fill the destination each time.
void Streams::resume_pipes(Destination& destination) {
    for (size_t left = resumed_per_iteration; !destination.paused_pipes.empty() && !is_full(destination);
         --left) {
        if (left == 0) return destinations_.check_later(destination);
        const int fd = destination.paused_pipes.front();
        if (!resume(fd)) return;
        read_once(fd, ReadPhase::running);
    }
}

// No event says that a worker has become urgent, that a file has stalled or that `log_overflow` has changed.
void Streams::review_paused_pipes() {
    bool any_paused = false;
    for (size_t fd = 0; fd < by_fd_.size(); ++fd) {
        const Stream& stream = by_fd_[fd];
        if (!stream.is_paused()) continue;
        if (!is_full(*stream.destination)) destinations_.check_later(*stream.destination);
        if (is_urgent(stream)) resume(static_cast<int>(fd));
        any_paused = any_paused || stream.is_paused();
    }
    if (any_paused)
        review_timer_.start(review_interval + review_interval_per_stream * static_cast<int>(by_fd_.size()));
}

void Streams::on_readable(int fd) {
    if (static_cast<size_t>(fd) >= by_fd_.size()) return;
    const Stream& stream = by_fd_[fd];
    if (stream.destination == nullptr || stream.is_paused()) return;
    if (stream.is_held) return poll_set_->remove(fd);
    Destination& destination = *stream.destination;
    // Another worker's flood must not delay this one's readiness.
    const bool is_searched = stream.read_state && stream.read_state->search &&
                             destination.backlog() < (stream.read_state->searched_bytes < early_search_bytes
                                                          ? early_search_queue_bytes
                                                          : running_queue_bytes);
    if (is_searched || stream.discards_output() ||
        (destination.paused_pipes.empty() && !is_full(destination))) {
        read_once(fd, ReadPhase::running);
    } else if (is_urgent(stream)) {
        read_once(fd, ReadPhase::urgent);
    } else {
        pause(fd);
    }
}

size_t Streams::read_once(int fd, ReadPhase phase) {
    const auto search = [](ReadState& read_state, std::string_view chunk) {
        read_state.searched_bytes += chunk.size();
        if (!read_state.search || !read_state.search->feed(chunk)) return;
        read_state.search.reset();
        std::exchange(read_state.on_match, nullptr)();
    };
    Stream& stream = by_fd_[fd];
    if (!input_) input_.reset(new InputBuffer);  // uninitialised, so unused pages take no memory
    // Bound the formatted size: each byte may be an empty line, which gains a time and a name.
    const size_t added_bytes = destinations_.formatter.format == spec::LogFormat::json ? 80 : 64;
    const size_t max_formatted = phase == ReadPhase::running ? 2 * exit_queue_bytes : exit_queue_bytes;
    const size_t max_read =
        max_formatted / (added_bytes + destinations_.formatter.name_prefix.size() + stream.name.size());
    const std::span buffer{input_->bytes.data(),
                           std::clamp(max_read - max_read % page_bytes, page_bytes, read_bytes)};
    // The text is reported while it is still in the pipe, so that a crash of the daemon cannot lose it.
    const std::string_view searched =
        stream.read_state && stream.read_state->search && stream.terminal() == nullptr ? peek_pipe(fd, buffer)
                                                                                       : std::string_view{};
    if (!searched.empty()) search(*stream.read_state, searched);
    const ssize_t count = ::read(fd, buffer.data(), searched.empty() ? buffer.size() : searched.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    if (count <= 0) {
        if (stream.read_state) forward(fd, WallTime::clock::now(), {}, phase);
        close(fd);
        return 0;
    }
    const std::span bytes = buffer.first(static_cast<size_t>(count));
    const std::string_view chunk = stream.terminal() != nullptr
                                       ? take_terminal_output(fd, bytes)
                                       : std::string_view{bytes.data(), bytes.size()};
    const WallTime time = WallTime::clock::now();
    ReadState& read_state = stream.ensure_read_state();
    if (!throttle_) {
        throttle_.emplace(
            loop_, [this] { throttle_->is_pausing() ? poll_set_->pause() : poll_set_->resume(); },
            [this] { release_buffers(); });
    }
    if (phase == ReadPhase::running || phase == ReadPhase::urgent) {
        throttle_->note_read(fd, read_state.read_rate, time, chunk.size());
    } else {
        throttle_->note_final_read(chunk.size());
    }
    forward(fd, time, chunk, phase);
    if (searched.empty()) search(read_state, chunk);
    return bytes.size();
}

// Formats the whole lines in `chunk` and writes them. An empty `chunk` flushes the unfinished line.
void Streams::forward(int fd, WallTime time, std::string_view chunk, ReadPhase phase) {
    pass_chunk(fd, time, chunk);
    Stream& stream = by_fd_[fd];
    const auto append_lines = [&](std::string_view lines) {
        unfinished_.note_finished(fd);
        if (stream.terminal() != nullptr) return forward_terminal_lines(stream, time, lines);
        format_lines(stream, time, lines);
        if (stream.pass_through && stream.destination->is_journald)
            return observer_(stream.name, time, without_priorities(lines), stream.origin);
        observer_(stream.name, time, lines, stream.origin);
    };
    LineBuffer& buffer = stream.read_state->buffer;
    if (chunk.empty()) {
        buffer.flush_partial(std::cref(append_lines));
    } else {
        buffer.add(chunk, stream.pass_through ? pass_through_line_bytes : bounds::line_bytes,
                   std::cref(append_lines));
    }
    if (!buffer.partial.empty() && !stream.pass_through && !stream.discards_output())
        unfinished_.note_read(fd, time);
    Sink* sink = stream.destination->sink();
    if (phase == ReadPhase::supd_exit && sink != nullptr) sink->wait_until_sent(finish_began_);
    if (stream.verbatim && sink != nullptr) sink->end_unfinished_line();  // that of another worker
    destinations_.write(*stream.destination, stream.verbatim ? chunk : output_, queue_limit(stream, phase));
    output_.clear();
}

// Empty if there is nothing to see, or if the rest of the line may be waiting in a paused pipe.
std::string_view Streams::unfinished_line_of(int fd) const {
    const Stream& stream = by_fd_[fd];
    const std::string_view line = stream.is_paused() ? "" : complete_part(stream.read_state->buffer.partial);
    return displayed(shortened_line(line, RecentOutput::long_line_bytes)).empty() ? "" : line;
}

size_t Streams::show_unfinished(const UnfinishedLines::Overdue& line) {
    const Stream& stream = by_fd_[line.fd];
    const std::string_view whole = unfinished_line_of(line.fd);
    if (whole.empty()) return 0;
    observer_(stream.name, line.last_read, whole, stream.origin);
    const std::string text =
        stream.terminal() != nullptr ? note_unfinished_terminal_line(stream, whole) : std::string{whole};
    if (LinePrinter* terminal = destinations_.terminal_of(*stream.destination);
        terminal != nullptr && !text.empty() && !stream.verbatim) {
        std::string shown;
        if (destinations_.is_pretty(*stream.destination)) {
            destinations_.append_pretty(shown, *stream.destination,
                                        {line.last_read, stream.name, text, stream.origin});
        } else {
            destinations_.formatter.append_displayed(shown, *terminal, line.last_read, stream.name, text,
                                                     false);
        }
        destinations_.write(*stream.destination, shown, running_queue_bytes);
    }
    return whole.size();
}

std::vector<Line> Streams::unfinished(const NameFilter& accepts) const {
    std::vector<Line> lines;
    for (const auto& [fd, last_read] : unfinished_.overdue()) {
        const std::string& name = by_fd_[fd].name;
        const std::string_view text = accepts(name) ? unfinished_line_of(fd) : "";
        if (text.empty()) continue;
        lines.push_back({last_read, name, std::string{shortened_line(text, RecentOutput::long_line_bytes)},
                         true, by_fd_[fd].origin});
    }
    std::ranges::sort(lines, {}, &Line::time);
    return lines;
}

size_t Streams::queue_limit(const Stream& stream, ReadPhase phase) const {
    Destination& destination = *stream.destination;
    const bool is_on_disk = destination.sink() == nullptr;
    if (is_on_disk && !destination.file->is_stalled()) return working_file_queue_bytes;
    const bool pauses =
        overflow_ == spec::LogOverflow::block && (is_on_disk || waits_for_reader(destination));
    // No limit is needed where the pipe pauses, or where `forward` waits until the queue is empty.
    switch (phase) {
    case ReadPhase::running: return pauses ? SIZE_MAX : running_queue_bytes;
    case ReadPhase::urgent: return urgent_queue_bytes;
    case ReadPhase::worker_exit: return exit_queue_bytes;
    case ReadPhase::supd_exit: break;
    }
    return is_on_disk ? exit_queue_bytes : SIZE_MAX;
}

void Streams::read_remaining(int fd, ReadPhase phase) {
    // A silent worker's pipe is at end of file on the first read. Another process may hold the pipe and write
    // for ever, so read only the bytes that are there now, and once more to see the end of file.
    if (read_once(fd, phase) > 0) {
        int waiting = terminal_bytes;
        if (by_fd_[fd].terminal() == nullptr) ::ioctl(fd, FIONREAD, &waiting);
        for (size_t taken = 0; taken <= static_cast<size_t>(waiting);) {
            const size_t count = read_once(fd, phase);
            if (count == 0) break;
            taken += count;
        }
    }
    if (by_fd_[fd].read_state) forward(fd, WallTime::clock::now(), {}, phase);
}

void Streams::search_now(StreamId id) {
    const Stream* stream = find(id);
    if (stream != nullptr && stream->read_state && stream->read_state->search)
        read_remaining(fd_of(id), ReadPhase::urgent);
}

void Streams::drain(StreamId id) {
    if (find(id) == nullptr) return;
    read_remaining(fd_of(id), ReadPhase::worker_exit);
    cancel_text_watch(id);
    if (const Stream* stream = find(id)) destinations_.wait_for_last_lines(*stream->destination);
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

}  // namespace supd::logs
