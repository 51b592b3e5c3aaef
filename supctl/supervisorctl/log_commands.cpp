// The commands about log files: tail, maintail and clear.

#include <fcntl.h>
#include <sys/stat.h>

#include "commands.hpp"
#include "follow.hpp"
#include "outcome.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supctl::supervisorctl {
namespace {

// What -f or -N asks for.
struct Extent {
    bool follows = false;
    int64_t bytes = 1600;
};

std::optional<Extent> parse_extent(std::string_view word) {
    if (word == "-f") return Extent{.follows = true};
    const auto bytes = word.starts_with('-') ? parse_number<int64_t>(word.substr(1)) : std::nullopt;
    return bytes ? std::optional{Extent{.bytes = *bytes}} : std::nullopt;
}

Result<> refuse_argument(Session& session, std::string_view problem) {
    session.say(fmt::format("Error: {}", problem), Exit::failure);
    return {};
}

// `resource` is the path by which supervisorctl would ask for the stream. Its message names that.
Result<> follow_or_refuse(const Session& session, const LogSource& source, const std::string& resource) {
    if (source.kind != LogSource::Kind::none) return follow_log(session, source);
    Session::say(follow_heading);
    return write_all(STDERR_FILENO,
                     fmt::format("{}{} Cannot read, status code 404\n", session.url(), resource));
}

Result<> print_tail(Session& session, const LogSource& source, std::string_view name, int64_t bytes) {
    if (source.kind == LogSource::Kind::none) {
        session.say(fmt::format("{}: ERROR (no log file)", name), Exit::failure);
    } else if (const Result<std::string> text = read_log(session, source, bytes)) {
        Session::say(*text);
    } else {
        session.say(fmt::format("{}: ERROR (unknown error reading log)", name), Exit::failure);
    }
    return {};
}

// supd appends, so it carries on at the new end. A link is not followed, as a worker could have planted it.
bool clear_log(const LogSource& source) {
    if (source.kind == LogSource::Kind::memory) return false;
    struct stat file {};
    const bool is_own_file = source.kind == LogSource::Kind::file && !source.path.starts_with("/proc/") &&
                             ::stat(source.path.c_str(), &file) == 0 && S_ISREG(file.st_mode);
    return !is_own_file ||
           UniqueFd{::open(source.path.c_str(), O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
}

// supervisord clears only the files that it has open, which are those of a process that has a pid.
void clear_logs(Session& session, const Process& process) {
    bool is_cleared = true;
    if (process.node.pid != 0) {
        for (const char* stream : {"stdout", "stderr"})
            is_cleared &= clear_log(log_of(session, process, stream));
    }
    report(session, {process.name, is_cleared ? Fault::none : Fault::failed}, "cleared");
}

}  // namespace

Result<> run_tail(Session& session, const Words& words) {
    const Result<Snapshot> snapshot = session.look();
    if (!snapshot) return snapshot.error();
    if (words.empty()) return refuse_usage(session, "tail", "Error: too few arguments");
    if (words.size() > 3) return refuse_usage(session, "tail", "Error: too many arguments");
    const bool has_extent = words.front().starts_with('-');
    const Words rest{words.begin() + (has_extent ? 1 : 0), words.end()};
    if (rest.empty()) return refuse_argument(session, "tail requires process name");
    const std::string stream = rest.size() == 1 ? "stdout" : keyword_form(rest.back());
    if (stream != "stdout" && stream != "stderr")
        return refuse_argument(session, "bad channel " + python_quoted(stream));
    const std::optional<Extent> extent = has_extent ? parse_extent(words.front()) : Extent{};
    if (!extent) return refuse_argument(session, "bad argument " + words.front());

    const std::string& name = rest.front();
    const Process* process = snapshot->find(Target{name});
    const LogSource source = process != nullptr ? log_of(session, *process, stream) : LogSource{};
    if (extent->follows)
        return follow_or_refuse(session, source, fmt::format("/logtail/{}/{}", name, stream));
    if (process != nullptr) return print_tail(session, source, name, extent->bytes);
    session.say(name + ": ERROR (no such process name)", Exit::failure);
    return {};
}

Result<> run_maintail(Session& session, const Words& words) {
    if (const Result<Snapshot> snapshot = session.look(); !snapshot) return snapshot.error();
    if (words.size() > 1) return refuse_usage(session, "maintail", "Error: too many arguments");
    const std::optional<Extent> extent = words.empty() ? Extent{} : parse_extent(words.front());
    if (!extent) return refuse_argument(session, "bad argument " + words.front());
    const Result<LogSource> source = main_log(session);
    if (!source) return source.error();
    return extent->follows ? follow_or_refuse(session, *source, "/mainlogtail")
                           : print_tail(session, *source, "supervisord", extent->bytes);
}

Result<> run_clear(Session& session, const Words& names) {
    const Result<Snapshot> snapshot = session.look();
    if (!snapshot) return snapshot.error();
    if (names.empty()) return refuse_usage(session, "clear", "Error: clear requires a process name");
    if (has_all(names)) {
        for (const Process& process : snapshot->processes) clear_logs(session, process);
        return {};
    }
    for (const std::string& name : names) {
        const Target target{name};
        if (const Process* process = snapshot->find(target)) {
            clear_logs(session, *process);
        } else {
            report(session, {{target.group, target.process.value_or("None")}, Fault::no_such_process},
                   "cleared");
        }
    }
    return {};
}

}  // namespace supctl::supervisorctl
