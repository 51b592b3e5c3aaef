#include "merged_streams.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "supctl/client/json.hpp"
#include "supd/base/text.hpp"

namespace supctl {

void call_handler(const protocol::Line& line, const StreamHandlers& handlers, std::string_view prefix) {
    using enum protocol::Line::Kind;
    if (line.kind == progress && handlers.progress) handlers.progress(Json{line.json}.text());
    if (line.kind == item && handlers.item) handlers.item(qualify_names(line.json, prefix));
    if (line.kind == missed && handlers.missed)
        handlers.missed(parse_number<uint64_t>(line.json).value_or(0));
}

Error cut_off(const std::string& socket) {
    return with_exit_status(ExitStatus::no_daemon,
                            failure("the supd on {} went away before it answered; after a crash it recovers, "
                                    "and the work that it had begun goes on (see supctl status)",
                                    printable(socket)));
}

Result<> MergedStreams::add(const Daemon& daemon, request::Any request, Options options) {
    Result<Connection> connection = Connection::open(daemon.socket, {std::move(request)}, daemon.deadline);
    if (!connection) return connection.error();
    sources_.push_back({daemon, std::move(*connection), std::move(options)});
    return {};
}

Result<> MergedStreams::receive(Time deadline) {
    std::vector<pollfd> watched{{STDOUT_FILENO, 0, 0}};
    for (const Source& source : sources_) watched.push_back({source.connection.fd(), POLLIN, 0});
    const auto wait = std::clamp<Duration>(deadline - from_now(0s), 0s, 24h);
    ::poll(watched.data(), watched.size(),
           static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(wait).count()));
    for (size_t index = 0; index < sources_.size(); ++index) {
        if (watched[0].revents == 0 && watched[index + 1].revents == 0) continue;
        if (Result<> read = receive_from(sources_[index]); !read) return read;
    }
    std::erase_if(sources_, [](const Source& source) { return source.has_ended; });
    return {};
}

Result<> MergedStreams::receive_from(Source& source) {
    const Result<bool> is_open = source.connection.receive(source.daemon.deadline);
    if (!is_open) return is_open.error();
    if (!*is_open && !source.options.may_be_cut_off) return cut_off(source.daemon.socket);
    source.has_ended = !*is_open;
    StreamHandlers holding = handlers_;
    holding.item = [&](const std::string& item) {
        std::string time = Json{item}["time"].text();
        if (time >= source.options.since) items_.emplace(std::move(time), item);
    };
    while (const auto line = source.connection.take_line()) {
        if (line->kind == protocol::Line::Kind::failure)
            return read_failure(line->json, source.daemon.process_name());
        source.has_ended |= line->kind == protocol::Line::Kind::reply;
        call_handler(*line, holding, source.daemon.prefix);
    }
    return {};
}

void MergedStreams::keep_last(const Past& past) {
    const auto end = past.before.empty() ? items_.end() : items_.lower_bound(past.before);
    for (auto count = static_cast<size_t>(std::distance(items_.begin(), end)); count > past.count; --count)
        items_.erase(items_.begin());
}

Result<std::string> MergedStreams::run(const Past& past, Time deadline) {
    for (bool is_holding = true; !sources_.empty();) {
        const Result<> received = receive(std::min(deadline, is_holding ? past.until : never));
        if (!received) return received.error();
        const bool is_late = from_now(0s) >= deadline;
        if (from_now(0s) < past.until && !sources_.empty() && !is_late) continue;
        if (std::exchange(is_holding, false)) keep_last(past);
        for (const auto& [time, item] : std::exchange(items_, {})) handlers_.item(item);
        if (const Result<> passed = handlers_.end_of_batch(); !passed) return passed.error();
        if (is_late) return with_exit_status(ExitStatus::timed_out, failure("supd had not finished in time"));
    }
    return std::string{"{}"};
}

Result<std::string> ask_for_logs(const LogRequests& requests, const StreamHandlers& handlers) {
    const auto& [first, logs] = requests.front();
    if (requests.size() == 1) return first.ask({logs}, handlers);
    MergedStreams merged{handlers};
    for (const auto& [daemon, each] : requests) {
        if (const Result<> added = merged.add(daemon, each, {}); !added) return added.error();
    }
    return merged.run(logs.follow ? MergedStreams::Past{.until = from_now(time_for_past_items)}
                                  : MergedStreams::Past{.count = logs.lines},
                      first.deadline);
}

}  // namespace supctl
