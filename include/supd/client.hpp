// A client for supd, the process supervisor. It needs C++17 and nlohmann-json.
//
//     supd::client::Client client;
//     client.call("restart", {{"names", {"web"}}});
//     client.stream("events", {{"names", {"web"}}}, [](const supd::client::Json& event) {
//         std::cout << event << '\n';
//         return true;
//     });
//
// The manual's page on the control protocol lists the requests, and says what later releases keep of this
// file. It is installed alone, so it uses no other header of supd. supd_client.py is the same client for
// Python, so a change here belongs there too.

#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cinttypes>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace supd::client {

using Json = nlohmann::json;
using Timeout = std::optional<std::chrono::milliseconds>;

// `code` is one of the protocol's, or "no_supd", "cut_off" or "timed_out".
struct Error : std::runtime_error {
    Error(std::string error_code, const std::string& message)
        : std::runtime_error(message), code(std::move(error_code)) {}
    std::string code;
};

namespace detail {

using Clock = std::chrono::steady_clock;

class Fd {
public:
    explicit Fd(int fd = -1) : fd_(fd) {}
    Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Fd& operator=(Fd&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Fd() {
        if (fd_ >= 0) ::close(fd_);
    }
    int get() const { return fd_; }
    explicit operator bool() const { return fd_ >= 0; }

private:
    int fd_;
};

inline std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

// If it fails, errno has the cause.
inline Fd try_connect(const std::string& name, int type = SOCK_STREAM) {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    errno = ENAMETOOLONG;
    if (name.size() >= sizeof address.sun_path) return Fd{};
    name.copy(address.sun_path, name.size());
    if (name[0] == '@') address.sun_path[0] = '\0';
    const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());
    Fd fd{::socket(AF_UNIX, type | SOCK_CLOEXEC, 0)};
    while (fd && ::connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), size) < 0) {
        if (errno != EINTR) return Fd{};
    }
    return fd;
}

inline Fd connect(const std::string& name, int type = SOCK_STREAM) {
    if (Fd fd = try_connect(name, type)) return fd;
    const int cause = errno;
    throw Error{cause == EACCES ? "denied" : "no_supd",
                "cannot connect to supd on " + name + ": " + std::strerror(cause)};
}

// Who began to listen. A recovery or an upgrade does not change that.
inline ucred peer(const Fd& connection) {
    ucred listener{0, static_cast<uid_t>(-1), 0};
    socklen_t size = sizeof listener;
    ::getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &listener, &size);
    return listener;
}

inline Clock::time_point deadline(Timeout timeout) {
    constexpr std::chrono::hours century{24 * 365 * 100};
    return Clock::now() + std::min<std::chrono::milliseconds>(timeout.value_or(century), century);
}

inline bool wait(int fd, int events, Clock::time_point until) {
    pollfd watched{fd, static_cast<short>(events), 0};
    do {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now()).count();
        if (::poll(&watched, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX))) > 0) return true;
    } while (Clock::now() < until);
    return false;
}

// Reads once, and returns the lines that are then whole, or nothing at the end of the input.
inline std::optional<std::vector<Json>> read_lines(int fd, std::string& unfinished) {
    std::array<char, 16384> chunk;
    const ssize_t count = ::read(fd, chunk.data(), chunk.size());
    std::vector<Json> lines;
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return lines;
    if (count <= 0) return std::nullopt;
    size_t begin = 0;
    size_t end = unfinished.size();
    unfinished.append(chunk.data(), static_cast<size_t>(count));
    for (; (end = unfinished.find('\n', end)) != std::string::npos; begin = ++end)
        lines.push_back(Json::parse(unfinished.data() + begin, unfinished.data() + end));
    unfinished.erase(0, begin);
    return lines;
}

// Empty if there is none.
inline std::string default_socket(const std::filesystem::path& tree_file) {
    std::error_code unreachable;
    const std::filesystem::path absolute = std::filesystem::absolute(tree_file, unreachable);
    uint64_t digest = 0xcbf29ce484222325;  // FNV-1a
    for (const char byte : std::filesystem::weakly_canonical(absolute, unreachable).string())
        digest = (digest ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    std::array<char, 32> name{};
    std::snprintf(name.data(), name.size(), "/tree-%016" PRIx64 ".sock", digest);
    const std::string user = std::to_string(::geteuid());
    std::string runtime = user == "0" ? "/run" : variable("XDG_RUNTIME_DIR");
    if (runtime.empty()) runtime = "/run/user/" + user;
    for (const std::string& directory : {runtime + "/supd", "/tmp/supd-" + user}) {
        const Fd connection = try_connect(directory + name.data());
        if (connection && peer(connection).uid == ::geteuid()) return directory + name.data();
    }
    return "";
}

inline std::string find_socket() {
    if (std::string name = default_socket("supd.toml"); !name.empty()) return name;
    std::string said;
    if (FILE* supctl = ::popen("supctl ping --json 2>&1", "re")) {
        for (int letter = 0; (letter = std::fgetc(supctl)) != EOF;) said += static_cast<char>(letter);
        ::pclose(supctl);
    }
    const Json found = Json::parse(said, nullptr, false);
    if (found.contains("socket")) return found["socket"].get<std::string>();
    throw Error{"no_supd", "cannot find supd, so set SUPD_SOCKET: " + said.substr(0, said.rfind('\n'))};
}

}  // namespace detail

// Sends a message such as "READY=1". Returns false if this process has no NOTIFY_SOCKET.
inline bool notify(const std::string& message) {
    const std::string name = detail::variable("NOTIFY_SOCKET");
    if (name.empty()) return false;
    const detail::Fd connection = detail::connect(name, SOCK_DGRAM);
    while (::send(connection.get(), message.data(), message.size(), MSG_NOSIGNAL) < 0) {
        if (const int cause = errno; cause != EINTR)
            throw Error{"failed", "cannot notify supd on " + name + ": " + std::strerror(cause)};
    }
    return true;
}

// The default socket on which this user's supd runs that file.
inline std::string socket_of(const std::filesystem::path& tree_file) {
    if (std::string name = detail::default_socket(tree_file); !name.empty()) return name;
    throw Error{"no_supd",
                "no supd is running " + tree_file.string() + "; start it, or give the --socket that it has"};
}

// The EXIT and DOWN messages of this worker. A process should have only one of these.
class Messages {
public:
    Messages() {
        struct stat file {};
        if (std::sscanf(detail::variable("SUPD_EVENTS_FD").c_str(), "%9d", &fd_) != 1 ||
            ::fstat(fd_, &file) < 0 || !S_ISFIFO(file.st_mode))
            throw Error{"failed",
                        "this process has no SUPD_EVENTS_FD; give its worker trap_exit or monitors"};
    }

    // Readable when `receive` has work to do.
    int fileno() const { return fd_; }

    // Waits for messages, and returns them. There are none if the time passes first.
    std::vector<Json> receive(Timeout timeout = {}) try {
        const auto deadline = detail::deadline(timeout);
        while (detail::wait(fd_, POLLIN, deadline)) {
            auto messages = detail::read_lines(fd_, input_);
            if (!messages) throw Error{"no_supd", "supd has closed SUPD_EVENTS_FD"};
            if (!messages->empty()) return std::move(*messages);
        }
        return {};
    } catch (const Json::exception&) {
        input_.clear();
        throw Error{"failed", "SUPD_EVENTS_FD has a line that is not JSON; let only one reader use it"};
    }

private:
    int fd_ = -1;
    std::string input_;
};

// One connection to supd, which is made again when it is lost. It is for one thread at a time.
class Client {
public:
    explicit Client(const std::string& socket = "")
        : name_(socket.empty() ? detail::variable("SUPD_SOCKET") : socket),
          // Anyone can take an abstract name, or leave a socket where supctl looks.
          checks_user_(name_.empty() || name_[0] == '@') {
        if (!epoll_ || !always_writable_) throw Error{"failed", "there are no file descriptors for a client"};
        if (name_.empty()) name_ = detail::find_socket();
        watch(EPOLL_CTL_ADD, always_writable_, 0);
        open();
    }

    // Readable when `receive` has work to do. It stays the same for the life of the client.
    int fileno() const { return epoll_.get(); }

    // Makes a request, and returns its result. Any items of it are dropped.
    Json call(const std::string& command, Json fields = {}, Timeout timeout = {}) {
        return finish(
            send(command, std::move(fields)), [](const Json&) { return true; }, timeout);
    }

    // Makes a request, and passes on each item, or {"missed": N} for a gap, until `on_item` returns false.
    // Returns the result, or null if it has not come by then.
    Json stream(const std::string& command, Json fields, const std::function<bool(const Json&)>& on_item) {
        return finish(send(command, std::move(fields)), on_item, {});
    }

    // Makes a request without waiting. Returns the `request_id` that its lines have in `receive`.
    uint64_t send(const std::string& command, Json fields = {}) {
        const uint64_t id = ++last_id_;
        try {
            fields["version"] = 1;
            fields["command"] = command;
            fields["request_id"] = id;
            if (fields.dump().size() >= most_request_bytes)
                throw Error{"too_large", "a request may have 1048576 bytes at most"};
        } catch (const Json::exception& error) {
            throw Error{"bad_request",
                        "the fields of " + command + " are not a JSON object: " + error.what()};
        }
        Request& request = requests_[id];
        request.command = command;
        request.body = std::move(fields);
        connection_ ? queue(id, request) : reconnect();
        write();
        return id;
    }

    // Waits for lines that answer `send`. There are none if the time passes, or none can come.
    std::vector<Json> receive(Timeout timeout = {}) {
        const auto deadline = detail::deadline(timeout);
        while (lines_.empty() && exchange(deadline)) continue;
        std::vector<Json> lines(std::move_iterator{lines_.begin()}, std::move_iterator{lines_.end()});
        lines_.clear();
        update_epoll();
        return lines;
    }

    // No more lines come for that request. A change that it asked for is still made.
    void cancel(uint64_t id) {
        const auto is_of_it = [id](const Json& line) { return line["request_id"] == id; };
        lines_.erase(std::remove_if(lines_.begin(), lines_.end(), is_of_it), lines_.end());
        if (requests_.erase(id) > 0 && connection_) queue_own("cancel", id, {{"target", id}});
        write();
    }

private:
    static constexpr size_t most_request_bytes = 1 << 20;
    // A request that makes the daemon crash must not do so until supd gives up.
    static constexpr int most_tries = 4;

    struct Request {
        std::string command;
        Json body;                       // as it would be sent again
        std::optional<uint64_t> offset;  // where it begins among the bytes for this connection
        int tries = 0;                   // since supd was last seen to have taken it
        std::string last_time;           // of the last item of `logs`
        std::string repeats_until;

        bool is(std::initializer_list<std::string_view> commands) const {
            return std::find(commands.begin(), commands.end(), command) != commands.end();
        }
        bool waits() const { return is({"events", "logs", "monitor", "wait"}); }
        bool may_repeat() const {
            return waits() || is({"exec", "health", "ping", "plan", "show", "status", "why"}) ||
                   body.value("dry_run", Json{}) == true;
        }
    };

    Json finish(uint64_t id, const std::function<bool(const Json&)>& on_item, Timeout timeout) {
        const auto deadline = detail::deadline(timeout);
        try {
            for (bool goes_on = true; goes_on;) {
                Json line = next_line(id, deadline);
                if (line["ok"] == true) return std::move(line["result"]);
                if (line["ok"] == false) throw error_of(line);
                if (line.contains("item")) goes_on = on_item(line["item"]);
                if (line.contains("missed")) goes_on = on_item({{"missed", line["missed"]}});
            }
        } catch (...) {
            cancel(id);
            throw;
        }
        cancel(id);
        return nullptr;
    }

    static Error error_of(const Json& reply) {
        const Json& error = reply.at("error");
        return {error.value("code", "failed"), error.value("message", "")};
    }

    // The lines of other requests are held.
    Json next_line(uint64_t id, detail::Clock::time_point deadline) {
        size_t searched = 0;
        for (bool has_time = true;; has_time = exchange(deadline)) {
            for (; searched < lines_.size(); ++searched) {
                if (lines_[searched]["request_id"] != id) continue;
                Json line = std::move(lines_[searched]);
                lines_.erase(lines_.begin() + static_cast<ptrdiff_t>(searched));
                update_epoll();
                return line;
            }
            if (requests_.count(id) == 0)
                throw Error{"failed", "the request was cancelled, or receive() has taken its reply"};
            if (!has_time)
                throw Error{"timed_out", "supd did not answer " + requests_[id].command + " in time"};
        }
    }

    void open() {
        detail::Fd connection = detail::connect(name_);
        const ucred listener = detail::peer(connection);
        if (checks_user_ && ::geteuid() != 0 && listener.uid != 0 && listener.uid != ::geteuid()) {
            throw Error{"denied", "the supd on " + name_ + " belongs to uid " + std::to_string(listener.uid) +
                                      "; run as that user"};
        }
        ::fcntl(connection.get(), F_SETFL, O_NONBLOCK);
        connection_ = std::move(connection);
        listener_pid_ = listener.pid;
        input_.clear();
        output_.clear();
        written_ = 0;
        was_answered_ = false;
        watch(EPOLL_CTL_ADD, connection_, EPOLLIN);
    }

    // A recovery keeps the listening socket, so there is nothing to wait for if it has gone.
    void reconnect() {
        const pid_t earlier_pid = listener_pid_;
        try {
            open();
        } catch (const Error& error) {
            return fail_all(error);
        }
        for (auto& [id, request] : std::exchange(requests_, {})) {
            if (request.offset && listener_pid_ != earlier_pid) {
                fail(id, {"no_supd", "the supd on " + name_ + " has ended, and another is there"});
            } else {
                queue(id, requests_[id] = std::move(request));
            }
        }
    }

    void connection_lost() {
        watch(EPOLL_CTL_DEL, connection_, 0);
        connection_ = detail::Fd{};
        for (auto& [id, request] : std::exchange(requests_, {})) {
            if (request.tries >= most_tries || (request.offset < written_ && !request.may_repeat())) {
                fail(id, {"cut_off", "the connection to supd was lost during " + request.command +
                                         ", which may have been carried out"});
            } else {
                request.repeats_until = request.last_time;
                requests_[id] = std::move(request);
            }
        }
        if (!requests_.empty()) reconnect();
    }

    void fail(uint64_t id, const Error& error) {
        lines_.push_back({{"version", 1},
                          {"request_id", id},
                          {"ok", false},
                          {"error", {{"code", error.code}, {"message", error.what()}}}});
    }

    void fail_all(const Error& error) {
        for (const auto& each : std::exchange(requests_, {})) fail(each.first, error);
    }

    void queue(uint64_t id, Request& request) {
        request.offset = written_ + output_.size();
        ++request.tries;
        output_ += request.body.dump() + '\n';
        // The reply to this ping shows that supd has taken the request, and at which event.
        if (request.waits()) queue_own("ping", id, Json::object());
    }

    void queue_own(const std::string& command, uint64_t about, Json body) {
        body.update(
            {{"version", 1}, {"command", command}, {"request_id", command + ' ' + std::to_string(about)}});
        output_ += body.dump() + '\n';
    }

    void write() {
        while (connection_ && !output_.empty()) {
            const ssize_t count = ::send(connection_.get(), output_.data(), output_.size(), MSG_NOSIGNAL);
            if (count >= 0) {
                written_ += static_cast<size_t>(count);
                output_.erase(0, static_cast<size_t>(count));
            } else if (errno != EAGAIN && detail::wait(connection_.get(), POLLIN, detail::Clock::now())) {
                read();  // which takes supd's last lines, and then connects again
            } else {
                break;
            }
        }
        update_epoll();
    }

    void read() try {
        auto lines = detail::read_lines(connection_.get(), input_);
        if (!lines) return connection_lost();
        for (Json& line : *lines) {
            if (!line.contains("request_id")) {  // It is about the whole connection.
                if (!was_answered_) fail_all(error_of(line));
                return connection_lost();
            }
            was_answered_ = true;
            line["request_id"].is_string() ? take_own(line) : take(std::move(line));
        }
    } catch (const Json::exception&) {
        fail_all({"no_supd", "what answers on " + name_ + " is not supd; give the socket of a supd"});
        connection_lost();
    }

    // False if the time has passed, or there is nothing more to wait for.
    bool exchange(detail::Clock::time_point deadline) {
        if (!connection_) return false;
        if (detail::wait(connection_.get(), output_.empty() ? POLLIN : POLLIN | POLLOUT,
                         requests_.empty() ? detail::Clock::now() : deadline)) {
            read();
            write();
        }
        return !requests_.empty() && detail::Clock::now() < deadline;
    }

    // `get` would cast a fraction too.
    static uint64_t whole_number(const Json& json) { return json.get_ref<const Json::number_unsigned_t&>(); }
    static uint64_t sequence_after(const Json& object) { return whole_number(object.at("sequence")) + 1; }

    void take_own(const Json& reply) {
        const auto id = reply["request_id"].get<std::string>();
        const auto found = requests_.find(std::strtoull(id.substr(id.find(' ') + 1).c_str(), nullptr, 10));
        if (found == requests_.end()) return;
        Request& request = found->second;
        request.tries = 0;
        if (reply.contains("result") && request.is({"events", "monitor"}))
            request.body.emplace("from_sequence", sequence_after(reply["result"]));
    }

    void take(Json line) {
        const auto found = requests_.find(whole_number(line["request_id"]));
        if (found == requests_.end()) return;
        Request& request = found->second;
        if (const auto item = line.find("item"); item != line.end()) {
            if (request.command == "events" && item->contains("sequence"))
                request.body.update({{"from_sequence", sequence_after(*item)}, {"recent", 0}});
            if (request.command == "logs" && item->contains("time")) {
                if (item->value("time", "") <= request.repeats_until) return;
                request.last_time = item->value("time", "");
                request.repeats_until.clear();
            }
        }
        if (line.contains("ok")) {
            if (!line["ok"].get<bool>())
                error_of(line);  // A malformed one must fail here, and not in `call`.
            requests_.erase(found);
        }
        lines_.push_back(std::move(line));
    }

    void watch(int operation, const detail::Fd& fd, uint32_t events) {
        epoll_event event{events, {}};
        ::epoll_ctl(epoll_.get(), operation, fd.get(), &event);
    }

    void update_epoll() {
        if (connection_) watch(EPOLL_CTL_MOD, connection_, output_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT);
        watch(EPOLL_CTL_MOD, always_writable_, lines_.empty() ? 0 : uint32_t{EPOLLOUT});
    }

    std::string name_;
    bool checks_user_;
    std::map<uint64_t, Request> requests_;
    std::deque<Json> lines_;
    uint64_t last_id_ = 0;
    // The caller polls one descriptor, which outlives connections and also tells of lines that are held.
    detail::Fd epoll_{::epoll_create1(EPOLL_CLOEXEC)};
    detail::Fd always_writable_{::eventfd(0, EFD_CLOEXEC)};

    detail::Fd connection_;
    pid_t listener_pid_ = 0;
    std::string input_;
    std::string output_;
    uint64_t written_ = 0;
    bool was_answered_ = false;
};

}  // namespace supd::client
