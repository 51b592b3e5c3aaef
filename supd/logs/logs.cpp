#include "supd/logs/logs.hpp"

#include "supd/base/escapes.hpp"
#include "supd/base/text.hpp"
#include "supd/logs/destinations.hpp"
#include "supd/logs/recent_output.hpp"
#include "supd/logs/streams.hpp"

namespace supd::logs {

struct Logs::State {
    State(loop::Loop& event_loop, Options options)
        : loop(event_loop),
          is_urgent(options.is_urgent),
          modes_changed(options.modes_changed),
          destinations(event_loop, std::move(options),
                       [this](Destination& destination) { streams().resume_pipes(destination); }) {}

    Streams& streams() {
        if (!lazy_streams) {
            lazy_streams.emplace(loop, destinations, overflow, is_urgent, modes_changed,
                                 std::bind_front(&State::record_and_follow, this));
        }
        return *lazy_streams;
    }

    void record_and_follow(std::string_view name, WallTime time, std::string_view lines,
                           StandardStream stream) {
        if (lines.ends_with('\n')) recent.add(name, time, lines, stream);
        // A copy, since the callback may replace the follower.
        if (const auto current_follower = follower) (*current_follower)(time, name, lines, stream);
    }

    loop::Loop& loop;
    spec::LogOverflow overflow = spec::LogOverflow::block;
    NameFilter is_urgent;
    ModesChanged modes_changed;
    Destinations destinations;
    RecentOutput recent;
    std::shared_ptr<Follower> follower;
    std::list<Notice> notices;
    std::function<void(const Notice&)> notice_follower;
    std::optional<Streams> lazy_streams;
};

Logs::Logs(loop::Loop& loop, Options options) : state_(std::make_unique<State>(loop, std::move(options))) {}

Logs::~Logs() = default;

void Logs::configure(spec::LogFormat format, spec::LogOverflow overflow) {
    state_->destinations.set_format(format);
    state_->overflow = overflow;
}

void Logs::direct_own_lines(const spec::Daemon& keys) { state_->destinations.direct_own_lines(keys); }

void Logs::expect_names(const spec::Child& root) { state_->destinations.pretty.expect_names(root); }

FileHandle Logs::prepare_file(const spec::Output& output, FilePrepared done) {
    return state_->destinations.prepare_file(output, std::move(done));
}

void Logs::clear_file(const spec::Output& file) {
    if (Destination& destination = state_->destinations.open(file); destination.file)
        destination.file->clear();
}

Result<OpenStream> Logs::open(std::string_view name, const spec::Output& output, StandardStream stream) {
    return state_->streams().open(name, output, stream);
}

Result<OpenStream> Logs::open_pass_through(std::string_view name, StandardStream destination) {
    return state_->streams().open_pass_through(name, destination);
}

Result<OpenStream> Logs::open_terminal(std::string_view name, const spec::Output& output) {
    return state_->streams().open_terminal(name, output);
}

int Logs::terminal_master(StreamId id) const { return state_->streams().terminal_master(id); }

void Logs::follow_terminal(StreamId id, TerminalFollower follower) {
    state_->streams().follow_terminal(id, std::move(follower));
}

std::string Logs::redraw_terminal(StreamId id, std::string_view name, size_t count) const {
    return state_->streams().redraw_terminal(id, replay_run(name, count));
}

void Logs::watch_for_text(StreamId id, std::string text, loop::Callback seen) {
    state_->streams().watch_for_text(id, std::move(text), std::move(seen));
}

void Logs::cancel_text_watch(StreamId id) { state_->streams().cancel_text_watch(id); }

void Logs::search_now(StreamId id) { state_->streams().search_now(id); }

void Logs::drain(StreamId id) { state_->streams().drain(id); }

void Logs::log(std::string_view text, const Topic& topic) {
    constexpr size_t most_notices = 200;
    constexpr size_t longest_notice = 1000;
    state_->destinations.log(text, topic);
    while (!text.empty()) {
        const Notice notice{WallTime::clock::now(), abridged_line(printable(take_line(text)), longest_notice),
                            topic.level, std::string{topic.event}, std::string{topic.child}};
        state_->notices.push_back(notice);
        if (state_->notices.size() > most_notices) state_->notices.pop_front();
        if (const auto follower = state_->notice_follower) follower(notice);  // it may replace itself
    }
}

void Logs::log_event(std::string_view text, const Topic& topic) { state_->destinations.log(text, topic); }

void Logs::log_briefly(const BriefLine& line) {
    if (auto& repeats = state_->destinations.repeats) repeats->log(line);
}

bool Logs::is_pretty() const { return state_->destinations.repeats.has_value(); }

const std::list<Notice>& Logs::notices() const { return state_->notices; }

void Logs::follow_notices(std::function<void(const Notice&)> follower) {
    state_->notice_follower = std::move(follower);
}

void Logs::flush() { state_->destinations.flush_own_lines(); }

void Logs::reopen_files() { state_->destinations.reopen_files(); }

void Logs::finish() {
    const Time finish_began = loop::now();
    if (state_->lazy_streams) state_->lazy_streams->finish(finish_began);
    state_->destinations.finish(finish_began);
}

std::vector<Line> Logs::recent(std::string_view name, size_t count) const {
    std::vector<Line> lines;
    for (Replay rest = replay(name, count); rest.left() > 0;) lines.push_back(rest.take());
    return lines;
}

Replay Logs::replay(std::string_view name, size_t count, WallTime since) const {
    return state_->recent.last(name, count, since);
}

Replay Logs::replay_matching(const NameFilter& accepts, size_t count, WallTime since) const {
    return state_->recent.last_matching(accepts, count, since);
}

Replay Logs::replay_run(std::string_view name, size_t count) const {
    return state_->recent.last_of_run(name, count);
}

void Logs::begin_run(std::string_view name) {
    state_->recent.begin_run(name);
    if (auto& repeats = state_->destinations.repeats) repeats->begin_run(name);
}

void Logs::forget(std::string_view name) {
    state_->recent.forget(name);
    if (auto& repeats = state_->destinations.repeats) repeats->forget(name);
}

std::vector<Line> Logs::unfinished(const NameFilter& accepts) const {
    return state_->streams().unfinished(accepts);
}

void Logs::follow(Follower follower) {
    state_->follower = follower ? std::make_shared<Follower>(std::move(follower)) : nullptr;
}

void Logs::follow_chunks(ChunkFollower follower) { state_->streams().follow_chunks(std::move(follower)); }

void Logs::hold(StreamId id, bool is_held) { state_->streams().hold(id, is_held); }

uint64_t Logs::lines_lost() const { return state_->destinations.losses.total; }

Saved Logs::save() {
    Saved saved;
    state_->destinations.save(saved);
    state_->streams().save(saved);
    saved.recent = state_->recent.save();
    return saved;
}

Result<> Logs::restore(const Saved& saved) {
    state_->recent.restore(saved.recent);
    const Result<> files = state_->destinations.restore(saved);
    const Result<> streams = state_->streams().restore(saved);
    return files ? streams : files;
}

std::optional<SavedStream> Logs::describe(StreamId id) const { return state_->streams().describe(id); }

Saved Logs::describe_all() const { return state_->streams().describe_all(); }

void Logs::recover(const Saved& described) { state_->streams().recover(described); }

}  // namespace supd::logs
