#pragma once

#include <deque>

#include "supd/logs/destinations.hpp"
#include "supd/logs/line_buffer.hpp"
#include "supd/logs/read_throttle.hpp"
#include "supd/logs/unfinished_lines.hpp"
#include "supd/logs/worker_terminal.hpp"

namespace supd::logs {

// Reads the workers' output pipes, and forwards their lines to the destinations. A pipe whose destination
// is full is paused: it leaves the poll set, and waits in that destination's queue of pipes.
class Streams {
public:
    // It gets what a `Logs::Follower` does.
    using Observer = std::function<void(std::string_view name, WallTime time, std::string_view lines,
                                        StandardStream origin)>;

    Streams(loop::Loop& loop, Destinations& destinations, const spec::LogOverflow& overflow,
            NameFilter is_urgent, ModesChanged modes_changed, Observer observer);
    Streams(const Streams&) = delete;
    Streams& operator=(const Streams&) = delete;
    ~Streams();

    Result<OpenStream> open(std::string_view name, const spec::Output& output, StandardStream origin);
    Result<OpenStream> open_pass_through(std::string_view name, StandardStream origin);
    void watch_for_text(StreamId id, std::string text, loop::Callback on_match);
    void cancel_text_watch(StreamId id);
    void search_now(StreamId id);
    void drain(StreamId id);
    std::vector<Line> unfinished(const NameFilter& accepts) const;
    void follow_chunks(ChunkFollower follower) { chunk_follower_ = std::move(follower); }
    void hold(StreamId id, bool is_held);

    Result<OpenStream> open_terminal(std::string_view name, const spec::Output& output);
    int terminal_master(StreamId id);
    void follow_terminal(StreamId id, Logs::TerminalFollower follower);
    std::string redraw_terminal(StreamId id, Replay recent);

    void resume_pipes(Destination& destination);

    void finish(Time finish_began);
    void save(Saved& saved) const;
    Result<> restore(const Saved& saved);
    std::optional<SavedStream> describe(StreamId id);
    Saved describe_all() const;
    void recover(const Saved& described);

private:
    // Allocated on first use, so that a silent worker costs little memory.
    struct ReadState {
        LineBuffer buffer;
        ReadThrottle::ReadRate read_rate;
        std::optional<TextSearch> search;
        size_t searched_bytes = 0;
        loop::Callback on_match;
        std::optional<std::list<int>::iterator> paused_at;  // in its destination's `paused_pipes`
        std::unique_ptr<WorkerTerminal> terminal;
    };

    struct Stream {
        std::string name;
        Destination* destination = nullptr;  // null in an unused slot
        std::unique_ptr<ReadState> read_state;
        uint32_t serial = 0;
        bool pass_through = false;
        StandardStream origin = StandardStream::out;
        bool verbatim : 1 = false;
        bool echo : 1 = false;
        bool is_held : 1 = false;

        ReadState& ensure_read_state();
        bool is_paused() const { return read_state && read_state->paused_at; }
        WorkerTerminal* terminal() const { return read_state ? read_state->terminal.get() : nullptr; }
        bool discards_output() const { return terminal() != nullptr && terminal()->discards_output; }
    };

    enum class ReadPhase : uint8_t { running, urgent, worker_exit, supd_exit };

    static int fd_of(StreamId id) { return static_cast<int>(id & INT32_MAX); }
    StreamId id_of(int fd) const { return StreamId{by_fd_[fd].serial} << 32 | static_cast<StreamId>(fd); }
    Stream* find(StreamId id);
    SavedStream description_of(int fd) const;
    static Stream stream_of(const SavedStream& old, Destination* destination);
    Stream stream_for(std::string_view name, const spec::Output& output, StandardStream origin);
    Result<OpenStream> open_pipe(Stream stream);
    Result<> adopt(UniqueFd read_end, Stream stream);
    void close(int fd);
    void on_readable(int fd);
    size_t read_once(int fd, ReadPhase phase);
    void read_remaining(int fd, ReadPhase phase);
    void forward(int fd, WallTime time, std::string_view chunk, ReadPhase phase);
    void pass_chunk(int fd, WallTime time, std::string_view chunk);
    void format_lines(const Stream& stream, WallTime time, std::string_view lines);
    void append_formatted(std::string& out, Destination& destination, const WorkerLines& lines);
    std::string_view unfinished_line_of(int fd) const;
    size_t show_unfinished(const UnfinishedLines::Overdue& line);
    size_t queue_limit(const Stream& stream, ReadPhase phase) const;
    bool waits_for_reader(const Destination& destination) const;
    bool is_full(Destination& destination) const;
    bool is_urgent(const Stream& stream) const;
    void pause(int fd);
    bool resume(int fd);
    void review_paused_pipes();
    void release_buffers();

    std::string_view take_terminal_output(int fd, std::span<char> bytes);
    void forward_terminal_lines(const Stream& stream, WallTime time, std::string_view lines);
    std::string note_unfinished_terminal_line(const Stream& stream, std::string_view line);
    void hint_at_attach(const Stream& stream, std::string_view reason);

    loop::Loop& loop_;
    Destinations& destinations_;
    const spec::LogOverflow& overflow_;
    NameFilter is_urgent_;
    ModesChanged modes_changed_;
    Observer observer_;
    ChunkFollower chunk_follower_;
    std::deque<Stream> by_fd_;  // a deque keeps references valid when a callback opens a stream
    uint32_t last_serial_ = 0;
    Time finish_began_{};
    std::unique_ptr<loop::PollSet> poll_set_;
    loop::Timer review_timer_;  // runs while a pipe is paused
    UnfinishedLines unfinished_;
    std::optional<ReadThrottle> throttle_;
    struct InputBuffer;
    std::unique_ptr<InputBuffer> input_;
    std::string output_;
};

}  // namespace supd::logs
