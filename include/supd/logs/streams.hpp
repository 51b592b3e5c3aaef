#pragma once

#include <deque>

#include "supd/logs/destinations.hpp"
#include "supd/logs/line_buffer.hpp"
#include "supd/logs/read_throttle.hpp"

namespace supd::logs {

// The workers' pipes: reads them, and carries their lines to the outlets.
class Streams {
public:
    using Observer = std::function<void(std::string_view name, WallTime time, std::string_view lines)>;

    Streams(loop::Loop& loop, Destinations& destinations, const spec::LogOverflow& overflow,
            Observer observer);
    Streams(const Streams&) = delete;
    Streams& operator=(const Streams&) = delete;
    ~Streams();

    Result<OpenStream> open(std::string_view name, Destination& destination, bool pass_through);
    void watch_for(StreamId id, std::string text, loop::Callback seen);
    void stop_watching(StreamId id);
    void drain(StreamId id);

    // Pauses or resumes reading, after a change in stdout's backlog or in the overflow rule.
    void regulate();

    void finish(Time since);
    void save(Saved& saved) const;
    Result<> restore(const Saved& saved);

private:
    // A silent worker has none.
    struct Activity {
        LineBuffer buffer;
        ReadThrottle::Flow flow;
        std::optional<TextSearch> search;
        loop::Callback seen;
    };

    struct Stream {
        std::string name;
        Destination* destination = nullptr;  // null in an unused slot
        std::unique_ptr<Activity> activity;
        uint32_t serial = 0;
        bool pass_through = false;
        bool pausable = false;

        Activity& active();
    };

    enum class Reading : uint8_t { live, at_exit, at_finish };

    Stream* find(StreamId id);
    Result<> poll(int fd, bool pausable);
    void set_pausable(int fd, bool pausable);
    Result<> adopt(UniqueFd read_end, Stream stream);
    void close(int fd);
    void on_readable(int fd);
    size_t read_once(int fd, Reading reading);
    void read_rest(int fd, Reading reading);
    void carry(Stream& stream, WallTime time, std::string_view piece, Reading reading);
    size_t queue_limit(const Stream& stream, Reading reading) const;
    bool is_held_up() const;
    void release_buffers();

    loop::Loop& loop_;
    Destinations& destinations_;
    const spec::LogOverflow& overflow_;
    Observer observer_;
    std::deque<Stream> by_fd_;  // a callback may open a stream, and a deque moves nothing as it grows
    uint32_t last_serial_ = 0;
    Time finish_began_{};
    std::unique_ptr<loop::PollSet> pausable_;
    std::unique_ptr<loop::PollSet> unpausable_;
    std::optional<ReadThrottle> throttle_;
    std::unique_ptr<char[]> input_;
    std::string output_;
};

}  // namespace supd::logs
