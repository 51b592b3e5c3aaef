#include "supd/logs/repeats.hpp"

#include <algorithm>

#include "supd/base/bounds.hpp"
#include "supd/base/hash.hpp"
#include "supd/logs/format.hpp"

namespace supd::logs {
namespace {

// A line is held this long, which also allows for a try that is slower than the last.
constexpr Duration shortest_hold = 400ms;
// No line is held longer, even if the last failure took that long to come.
constexpr Duration longest_hold = 2s;

constexpr Duration longest_compared_run = 60s;
constexpr size_t most_compared_bytes = 256 * bounds::kib;
constexpr size_t most_compared_lines = 2000;

size_t leading(std::string_view text, std::string_view characters) {
    return std::min(text.find_first_not_of(characters), text.size());
}

bool begins_with_time_of_day(std::string_view text) {
    const size_t hours = leading(text, "0123456789");
    return hours <= 2 && leading(text, "0123456789:") >= hours + 6 && text[hours] == ':' &&
           text[hours + 3] == ':';
}

// As in "[4021]", "(node:4021)", "pid=4021" and Redis's "4021:M". A shorter number is more likely a count.
bool is_labelled_pid(std::string_view before, std::string_view number, std::string_view after) {
    if (number.size() < 3) return false;
    if (before.empty()) return after.starts_with(':');
    if (before.ends_with('[')) return after.starts_with(']');
    const std::string_view label = before.substr(0, before.find_last_not_of(" :=\"") + 1);
    return label.ends_with("pid") || label.ends_with("PID") || label.ends_with("(node");
}

}  // namespace

std::string without_varying_parts(std::string_view line) {
    std::string kept;
    for (size_t at = 0; at < line.size();) {
        const std::string_view rest = line.substr(at);
        const std::string_view number = rest.substr(0, leading(rest, "0123456789"));
        if (number.empty()) {
            kept += line[at++];
        } else if (begins_with_time_of_day(rest)) {
            at += leading(rest, "0123456789:.,");
        } else if (rest.starts_with("0x") && leading(rest.substr(2), "0123456789abcdef") >= 9) {
            at += 2 + leading(rest.substr(2), "0123456789abcdef");
        } else {
            if (!is_labelled_pid(line.substr(0, at), number, rest.substr(number.size()))) kept += number;
            at += number.size();
        }
    }
    return kept;
}

RepeatFilter::RepeatFilter(loop::Loop& loop, Show show)
    : show_(std::move(show)), timer_(loop, [this] { release_due(); }) {}

// A run that has long outlived the last has got going, so its failure is news whatever it prints.
bool RepeatFilter::Worker::may_be_repeating(Time now) const {
    return last && !run.differs && now - std::min(run.began, now) < 2 * last->lifetime + longest_hold;
}

void RepeatFilter::begin_run(std::string_view name) {
    Run& run = workers_[std::string{name}].run;
    release(name, run);
    run = {.began = loop::now()};
}

void RepeatFilter::record(Worker& worker, const WorkerLines& lines, Time now) {
    Run& run = worker.run;
    const auto stream = static_cast<size_t>(lines.stream);
    std::vector<uint64_t>& hashes = run.output.at(stream);
    run.last_output = now;
    run.bytes += lines.text.size();
    if (run.bytes > most_compared_bytes || now - run.began > longest_compared_run ||
        hashes.size() + count_lines(lines.text) > most_compared_lines) {
        run.is_too_long = run.differs = true;
        run.output = {};
        return;
    }
    for (std::string_view rest = lines.text; !rest.empty();) {
        hashes.push_back(stable_hash(without_varying_parts(take_line(rest))));
        if (!worker.last) continue;
        const std::vector<uint64_t>& earlier = worker.last->output.at(stream);
        if (hashes.size() > earlier.size() || hashes.back() != earlier[hashes.size() - 1]) run.differs = true;
    }
}

bool RepeatFilter::hold(Destination& destination, const WorkerLines& lines) {
    const auto found = workers_.find(lines.name);
    if (found == workers_.end() || found->second.run.began == never) return false;
    Worker& worker = found->second;
    Run& run = worker.run;
    const Time now = loop::now();
    const bool is_prompt = !lines.text.ends_with('\n');
    if (!is_prompt && !run.is_too_long) record(worker, lines, now);
    if (is_prompt || !worker.last || !worker.may_be_repeating(now)) {
        release(lines.name, run);
        run.was_seen = true;
        return false;
    }
    add_held(worker, {now + shortest_hold, lines.time, std::string{lines.text}, &destination, lines.stream});
    if (run.output == worker.last->output) {
        // All of the last failure has been repeated, so it is worth waiting for the exit.
        const Time exit_due = now + std::min(worker.last->silence + shortest_hold, longest_hold);
        for (Held& held : run.held) held.due = std::max(held.due, exit_due);
    }
    return true;
}

void RepeatFilter::add_held(Worker& worker, Held held) {
    if (held.due < next_due_) timer_.start_at(next_due_ = held.due);
    worker.run.held.push_back(std::move(held));
}

// A line that is due takes those before it along.
void RepeatFilter::release(std::string_view name, Run& run, Time until) {
    const auto last_due =
        std::find_if(run.held.rbegin(), run.held.rend(), [&](const Held& held) { return held.due <= until; });
    for (auto count = run.held.rend() - last_due; count > 0; --count) {
        const Held held = std::move(run.held.front());
        run.held.pop_front();
        run.was_seen = true;
        if (held.destination != nullptr) {
            show_.output(*held.destination, {held.time, name, held.text, held.stream});
        } else {
            show_.own(held.time, held.text, {.level = held.level, .child = name});
        }
    }
}

void RepeatFilter::release_due() {
    const Time now = loop::now();
    next_due_ = never;
    for (auto& [name, worker] : workers_) {
        release(name, worker.run, now);
        for (const Held& held : worker.run.held) next_due_ = std::min(next_due_, held.due);
    }
    timer_.start_at(next_due_);
}

void RepeatFilter::release_all() {
    for (auto& [name, worker] : workers_) release(name, worker.run);
}

void RepeatFilter::forget(std::string_view name) {
    const auto found = workers_.find(name);
    if (found == workers_.end()) return;
    release(name, found->second.run);
    workers_.erase(found);
}

void RepeatFilter::show(const BriefLine& line) const {
    if (!line.text.empty()) show_.own(WallTime::clock::now(), line.text, line.topic);
}

void RepeatFilter::log(const BriefLine& line) {
    const std::string_view name = line.topic.child;
    if (line.step == RunStep::request) {
        for (auto& [each, worker] : workers_) {
            if (worker.last && (name.empty() || each == name)) worker.last->is_answer_wanted = true;
        }
    }
    if (line.step == RunStep::request || line.step == RunStep::none) return show(line);
    Worker& worker = workers_[std::string{name}];
    if (line.step == RunStep::progress) return log_progress(worker, line);
    if (line.step == RunStep::failure) return log_failure(worker, line);
    if (line.step == RunStep::retry) {
        if (!worker.last || !worker.last->has_repeated) show(line);
        return;
    }
    // A try that was stopped before it showed anything new leaves the last failure in force.
    if (line.step == RunStep::stop && !worker.run.was_seen && worker.may_be_repeating(loop::now())) {
        worker.run = {};
    } else {
        forget(name);
    }
    show(line);
}

void RepeatFilter::log_progress(Worker& worker, const BriefLine& line) {
    const Time now = loop::now();
    Run& run = worker.run;
    if (line.text.empty()) return;
    if (!worker.last || !worker.may_be_repeating(now) || worker.last->lifetime > longest_hold) {
        release(line.topic.child, run);
        run.was_seen = true;
        return show(line);
    }
    const Time exit_due =
        std::min(run.began, now) + std::min(2 * worker.last->lifetime + shortest_hold, longest_hold);
    add_held(worker, {.due = std::max(exit_due, now + shortest_hold),
                      .time = WallTime::clock::now(),
                      .text = line.text,
                      .level = line.topic.level});
}

void RepeatFilter::log_failure(Worker& worker, const BriefLine& line) {
    const Time now = loop::now();
    const std::string_view name = line.topic.child;
    const std::string reason = without_varying_parts(line.reason);
    const bool is_repeat = worker.last && worker.may_be_repeating(now) &&
                           worker.run.output == worker.last->output && reason == worker.last->reason;
    Run run = std::exchange(worker.run, {});
    if (!is_repeat) {
        release(name, run);
        show(line);
    } else if (!worker.last->has_repeated || worker.last->is_answer_wanted || run.was_seen) {
        show({.text = fmt::format("{} still fails as above: it {}", name, line.reason), .topic = line.topic});
        if (!std::exchange(has_explained_, true))
            show({.text = "repeats are hidden; `supctl logs` has them", .topic = {Level::info}});
    }
    const Duration lifetime = now - std::min(run.began, now);
    worker.last.reset();
    if (run.is_too_long || lifetime > longest_compared_run) return;
    worker.last = {std::move(run.output), reason, lifetime, now - std::min(run.last_output, now), is_repeat};
}

}  // namespace supd::logs
