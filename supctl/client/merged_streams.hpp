#pragma once

#include <map>

#include "supctl/client/daemon.hpp"

namespace supctl {

// `prefix` goes before the names in an item.
void call_handler(const protocol::Line& line, const StreamHandlers& handlers, std::string_view prefix);
Error cut_off(const std::string& socket);

// Nothing marks the end of the past items of a stream that goes on, so those of several get this long to
// arrive.
inline constexpr Duration time_for_past_items = 200ms;

// The connections of one `logs` or `events` that concerns several daemons. Their items are merged by time.
class MergedStreams {
public:
    struct Options {
        bool may_be_cut_off = false;
        std::string since;  // an RFC 3339 time; earlier items are left out
    };
    // How many of the items before a time are passed on. They are held until `until`, or the end of the
    // streams.
    struct Past {
        size_t count = SIZE_MAX;
        std::string before;  // empty for all
        Time until = never;
    };

    explicit MergedStreams(StreamHandlers handlers) : handlers_(std::move(handlers)) {}

    // The handlers may call this too.
    Result<> add(const Daemon& daemon, request::Any request, Options options);
    size_t size() const { return sources_.size(); }

    // Returns when every stream has ended.
    Result<std::string> run(const Past& past, Time deadline);

private:
    struct Source {
        Daemon daemon;
        Connection connection;
        Options options;
        bool has_ended = false;
    };

    // Returns once something has arrived, or at the deadline.
    Result<> receive(Time deadline);
    Result<> receive_from(Source& source);
    void keep_last(const Past& past);

    StreamHandlers handlers_;
    std::vector<Source> sources_;
    std::multimap<std::string, std::string> items_;  // by time
};

}  // namespace supctl
