#include "follow.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"

namespace supctl::supervisorctl {
namespace {

constexpr int64_t first_bytes = 1024;

// While this exists, Ctrl-C makes a descriptor readable and does nothing else.
class Interrupt {
public:
    Interrupt() {
        sigset_t signals{};
        ::sigemptyset(&signals);
        ::sigaddset(&signals, SIGINT);
        ::sigprocmask(SIG_BLOCK, &signals, &earlier_mask_);
        fd_.reset(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
    }
    Interrupt(const Interrupt&) = delete;
    Interrupt& operator=(const Interrupt&) = delete;
    ~Interrupt() { ::sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr); }

    int fd() const { return fd_.get(); }
    bool take() const {
        signalfd_siginfo signal{};
        return ::read(fd(), &signal, sizeof signal) > 0;
    }

private:
    sigset_t earlier_mask_{};
    UniqueFd fd_;
};

// A log file, through its rotations.
class FollowedFile {
public:
    explicit FollowedFile(std::string path) : path_(std::move(path)) {}

    Result<> begin() {
        changes_.reset(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
        if (!changes_) return errno_error("cannot watch {}", path_);
        ::inotify_add_watch(fd(), std::filesystem::path{path_}.parent_path().c_str(),
                            IN_CREATE | IN_MOVED_TO);
        if (!open()) return errno_error("cannot watch {}", path_);
        ::lseek(file_.get(), -first_bytes, SEEK_END);  // a shorter file stays at its start
        print_new_bytes();
        return {};
    }

    int fd() const { return changes_.get(); }

    void catch_up() {
        while (::read(fd(), buffer_.data(), buffer_.size()) > 0) {
        }
        struct stat opened {};
        struct stat named {};
        ::fstat(file_.get(), &opened);
        const bool is_replaced = ::stat(path_.c_str(), &named) == 0 && named.st_ino != opened.st_ino;
        print_new_bytes();
        if (is_replaced && open()) print_new_bytes();
    }

private:
    bool open() {
        UniqueFd file{::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
        if (!file || ::inotify_add_watch(fd(), path_.c_str(), IN_MODIFY) < 0) return false;
        file_ = std::move(file);
        return true;
    }

    // It stops at the size that it found, so that a busy log cannot keep Ctrl-C from being seen.
    void print_new_bytes() {
        struct stat file {};
        ::fstat(file_.get(), &file);
        if (file.st_size < ::lseek(file_.get(), 0, SEEK_CUR)) {
            Session::say("==> File truncated <==");
            ::lseek(file_.get(), 0, SEEK_SET);
        }
        while (::lseek(file_.get(), 0, SEEK_CUR) < file.st_size) {
            const ssize_t count = ::read(file_.get(), buffer_.data(), buffer_.size());
            if (count <= 0 || !write_all(STDOUT_FILENO, {buffer_.data(), static_cast<size_t>(count)})) return;
        }
    }

    std::string path_;
    UniqueFd changes_;
    UniqueFd file_;
    std::array<char, 64 * bounds::kib> buffer_{};
};

// How many of supd's recent lines, of either stream, it takes to show the first bytes.
uint32_t first_lines(const Session& session, const LogSource& source) {
    std::vector<size_t> sizes;
    const auto measure = [&](const std::string& item) { sizes.push_back(source.text_of(Json{item}).size()); };
    std::ignore = session.daemon().ask({source.request_for(UINT32_MAX, false)}, {.item = measure});
    size_t bytes = 0;
    for (size_t count = 0; count < sizes.size(); ++count) {
        if (bytes >= first_bytes) return static_cast<uint32_t>(count);
        bytes += sizes[sizes.size() - 1 - count];
    }
    return UINT32_MAX;
}

// Returns whether more is to come.
bool print_items(Connection& connection, const LogSource& source) {
    if (const Result<bool> is_open = connection.receive(never); !is_open || !*is_open) return false;
    while (const auto line = connection.take_line()) {
        using enum protocol::Line::Kind;
        if (line->kind == reply || line->kind == failure) return false;
        if (line->kind == item && source.kind == LogSource::Kind::memory)
            std::ignore = write_all(STDOUT_FILENO, source.text_of(Json{line->json}));
    }
    return true;
}

}  // namespace

Result<> follow_log(const Session& session, const LogSource& source) {
    const Interrupt interrupt;
    const bool is_file = source.kind == LogSource::Kind::file;
    // The events only serve to tell when supd exits.
    const request::Any stream = source.kind == LogSource::Kind::memory
                                    ? source.request_for(first_lines(session, source), true)
                                    : request::Any{request::Events{}};
    Result<Connection> connection = Connection::open(session.daemon().socket, {stream}, never);
    if (!connection) return connection.error();
    Session::say(follow_heading);
    FollowedFile file{source.path};
    if (Result<> begun = is_file ? file.begin() : Result<>{}; !begun) return begun;

    for (bool goes_on = true; goes_on;) {
        std::array<pollfd, 4> watched{{{connection->fd(), POLLIN, 0},
                                       {STDOUT_FILENO, 0, 0},
                                       {interrupt.fd(), POLLIN, 0},
                                       {file.fd(), POLLIN, 0}}};
        if (::poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR)
            return errno_error("cannot wait for output");
        if (watched[0].revents != 0) goes_on = print_items(*connection, source);
        if (is_file) file.catch_up();
        if (watched[1].revents != 0) break;
        if (interrupt.take()) {
            Session::say("");
            break;
        }
    }
    return {};
}

}  // namespace supctl::supervisorctl
