#include "supd/logs/logs.hpp"

#include "supd/logs/destinations.hpp"
#include "supd/logs/recent_output.hpp"
#include "supd/logs/streams.hpp"

namespace supd::logs {

struct Logs::Parts {
    Parts(loop::Loop& owner, Options options)
        : loop(owner), destinations(owner, std::move(options), [this] { regulate(); }) {}

    Streams& streams() {
        if (!opened_streams) {
            opened_streams.emplace(loop, destinations, overflow, std::bind_front(&Parts::observe, this));
        }
        return *opened_streams;
    }

    void regulate() {
        if (opened_streams) opened_streams->regulate();
    }

    void observe(std::string_view name, WallTime time, std::string_view lines) {
        recent.add(name, time, lines);
        while (follower && !lines.empty()) {
            const auto held = follower;  // it may replace itself
            (*held)(time, name, take_line(lines));
        }
    }

    loop::Loop& loop;
    spec::LogOverflow overflow = spec::LogOverflow::block;
    Destinations destinations;
    RecentOutput recent;
    std::shared_ptr<Follower> follower;
    std::optional<Streams> opened_streams;
};

Logs::Logs(loop::Loop& loop, Options options) : parts_(std::make_unique<Parts>(loop, std::move(options))) {}

Logs::~Logs() = default;

void Logs::configure(spec::LogFormat format, spec::LogOverflow overflow) {
    parts_->destinations.formatter.format = format;
    parts_->overflow = overflow;
    parts_->regulate();
}

Result<OpenStream> Logs::open(std::string_view name, const spec::Output& output) {
    Destinations& destinations = parts_->destinations;
    auto destination =
        output.kind == spec::Output::Kind::file ? destinations.open_file(output) : &destinations.out();
    if (!destination) return destination.error();
    auto stream = parts_->streams().open(name, **destination, false);
    if (!stream) destinations.close_if_unused(**destination);
    return stream;
}

Result<OpenStream> Logs::open_pass_through(std::string_view name, Standard destination) {
    Destinations& destinations = parts_->destinations;
    return parts_->streams().open(
        name, destination == Standard::out ? destinations.out() : destinations.error(), true);
}

void Logs::watch_for(StreamId id, std::string text, loop::Callback seen) {
    parts_->streams().watch_for(id, std::move(text), std::move(seen));
}

void Logs::stop_watching(StreamId id) { parts_->streams().stop_watching(id); }

void Logs::drain(StreamId id) { parts_->streams().drain(id); }

void Logs::log(std::string_view text) { parts_->destinations.log(text); }

void Logs::flush() { parts_->destinations.send_own_lines(); }

void Logs::finish() {
    const Time since = loop::now();
    if (parts_->opened_streams) parts_->opened_streams->finish(since);
    parts_->destinations.finish(since);
}

std::vector<Line> Logs::recent(std::string_view name, size_t count) const {
    return parts_->recent.last(name, count);
}

std::vector<Line> Logs::recent_of(const NameFilter& accepts, size_t count) const {
    return parts_->recent.last_of(accepts, count);
}

void Logs::forget(std::string_view name) { parts_->recent.forget(name); }

void Logs::follow(Follower follower) {
    parts_->follower = follower ? std::make_shared<Follower>(std::move(follower)) : nullptr;
}

uint64_t Logs::lines_lost() const { return parts_->destinations.losses.total; }

Saved Logs::save() {
    Saved saved;
    parts_->destinations.save(saved);
    parts_->streams().save(saved);
    saved.recent = parts_->recent.save();
    return saved;
}

Result<> Logs::restore(const Saved& saved) {
    parts_->recent.restore(saved.recent);
    const Result<> files = parts_->destinations.restore(saved);
    const Result<> streams = parts_->streams().restore(saved);
    parts_->destinations.close_unused();
    return files ? streams : files;
}

}  // namespace supd::logs
