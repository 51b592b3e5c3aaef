#include "log_source.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

namespace supctl::supervisorctl {
namespace {

using LogKind = LogSource::Kind;

// A path such as /dev/stdout means supd's descriptor, and not this program's.
std::optional<std::string> descriptor_in(const std::string& path) {
    if (path == "/dev/stdout") return "1";
    if (path == "/dev/stderr") return "2";
    for (const std::string_view directory : {"/dev/fd/", "/proc/self/fd/"}) {
        if (path.starts_with(directory)) return path.substr(directory.size());
    }
    return std::nullopt;
}

LogSource with_file(Session& session, LogSource source, const std::string& path) {
    const std::optional<pid_t> supd = session.local_pid();
    const std::optional<std::string> descriptor = descriptor_in(path);
    source.kind = descriptor ? LogKind::unreadable : LogKind::memory;
    if (!supd) return source;
    source.path = descriptor ? fmt::format("/proc/{}/fd/{}", *supd, *descriptor) : path;
    struct stat file {};
    struct stat null {};
    if (::stat(source.path.c_str(), &file) < 0) {
        if (errno != EACCES) source.kind = LogKind::none;
    } else if (!S_ISREG(file.st_mode)) {
        const bool is_null =
            S_ISCHR(file.st_mode) && ::stat("/dev/null", &null) == 0 && file.st_rdev == null.st_rdev;
        source.kind = is_null ? LogKind::file : LogKind::unreadable;
    } else if (::access(source.path.c_str(), R_OK) == 0) {
        source.kind = LogKind::file;
    }
    return source;
}

int64_t start_of_tail(int64_t size, int64_t bytes) {
    return bytes > 0 ? std::max<int64_t>(size - bytes, 0) : -std::max(bytes, -size);
}

Result<std::string> read_log_file(const std::string& path, int64_t bytes) {
    const UniqueFd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
    const off_t size = file ? ::lseek(file.get(), 0, SEEK_END) : -1;
    if (size < 0) return errno_error("cannot read {}", path);
    const off_t start = start_of_tail(size, bytes);
    std::string text(static_cast<size_t>(size - start), '\0');
    const ssize_t count = ::pread(file.get(), text.data(), text.size(), start);
    if (count < 0) return errno_error("cannot read {}", path);
    text.resize(static_cast<size_t>(count));
    return text;
}

}  // namespace

request::Logs LogSource::request_for(uint32_t lines, bool follow) const {
    return {
        .name = worker, .lines = lines, .follow = follow, .unfinished = !follow, .events = worker.empty()};
}

std::string LogSource::text_of(const Json& item) const {
    const std::string message = item["message"].text();
    if (worker.empty())
        return item["level"].text().empty() ? "" : fmt::format("{} supd {}\n", item["time"].text(), message);
    if (item["stream"].text() != stream) return "";
    return item["unfinished"].is_true() ? message : message + "\n";
}

LogSource log_of(Session& session, const Process& process, std::string_view stream) {
    const Settings settings = session.settings_of(process);
    const std::string key = stream == "stdout" ? "output" : "stderr";
    LogSource source{.worker = process.node.name, .stream = std::string{stream}};
    if (const std::string path = settings[key + ".file"]; !path.empty())
        return with_file(session, source, path);
    if (settings[key] == "inherit") return with_file(session, source, "/dev/" + source.stream);
    if (settings[key] == "capture" || settings.values.empty()) source.kind = LogKind::memory;
    return source;
}

Result<LogSource> main_log(Session& session) {
    const Result<Json> identity = session.ask({request::Ping{}});
    if (!identity) return identity.error();
    const std::string path = (*identity)["log_file"].text();
    return path.empty() ? LogSource{.kind = LogKind::memory} : with_file(session, {}, path);
}

Result<std::string> read_log(const Session& session, const LogSource& source, int64_t bytes) {
    if (source.kind == LogKind::file) return read_log_file(source.path, bytes);
    if (source.kind != LogKind::memory) return failure("{} is not a regular file", source.path);
    std::string text;
    const auto append = [&](const std::string& item) { text += source.text_of(Json{item}); };
    const Result<std::string> done =
        session.daemon().ask({source.request_for(UINT32_MAX, false)}, {.item = append});
    if (!done) return done.error();
    return text.substr(static_cast<size_t>(start_of_tail(std::ssize(text), bytes)));
}

}  // namespace supctl::supervisorctl
