#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "supd/logs/line.hpp"
#include "supd/loop/loop.hpp"

namespace supd::logs {

struct Destination;

// For the pretty format: hides a run that fails just as the worker's last one did. Nobody knows that until
// the run has ended, so lines that repeat the last failure are held back for a moment. They are dropped if
// the run fails in that time, and shown if it does not, or as soon as a line differs.
class RepeatFilter {
public:
    struct Show {
        std::function<void(Destination&, const WorkerLines&)> output;
        std::function<void(WallTime, std::string_view text, const Topic&)> own;
    };

    RepeatFilter(loop::Loop& loop, Show show);

    void begin_run(std::string_view name);
    // Returns whether it has taken the lines. If not, the caller shows them.
    bool hold(Destination& destination, const WorkerLines& lines);
    void log(const BriefLine& line);
    void forget(std::string_view name);
    void release_all();

private:
    using LineHashes = std::array<std::vector<uint64_t>, 2>;  // stdout and stderr have no order between them

    struct Failure {
        LineHashes output;
        std::string reason;
        Duration lifetime{};
        Duration silence{};  // between its last line and its end
        bool has_repeated = false;
        bool is_answer_wanted = false;  // a person has asked for the next try
    };

    struct Held {
        Time due;
        WallTime time;
        std::string text;
        Destination* destination = nullptr;  // null for a line of supd's own
        StandardStream stream = StandardStream::out;
        Level level = Level::info;
    };

    struct Run {
        Time began = never;
        Time last_output = never;
        LineHashes output;
        size_t bytes = 0;
        bool is_too_long = false;  // to be compared with the next run
        bool differs = false;
        bool was_seen = false;  // a line of it, or about it, has been shown
        std::deque<Held> held;
    };

    struct Worker {
        std::optional<Failure> last;
        Run run;

        bool may_be_repeating(Time now) const;
    };

    static void record(Worker& worker, const WorkerLines& lines, Time now);
    void add_held(Worker& worker, Held held);
    void release(std::string_view name, Run& run, Time until = never);
    void release_due();
    void log_progress(Worker& worker, const BriefLine& line);
    void log_failure(Worker& worker, const BriefLine& line);
    void show(const BriefLine& line) const;

    Show show_;
    std::map<std::string, Worker, std::less<>> workers_;
    loop::Timer timer_;
    Time next_due_ = never;
    bool has_explained_ = false;
};

// The line without what changes from run to run: times of day, addresses in memory and labelled pids.
std::string without_varying_parts(std::string_view line);

}  // namespace supd::logs
