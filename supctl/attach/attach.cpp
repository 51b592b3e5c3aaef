#include "supctl/attach/attach.hpp"

#include <unistd.h>

#include <algorithm>

#include "caller_terminal.hpp"
#include "supctl/client/json.hpp"
#include "supd/base/text.hpp"
#include "supd/protocol/hex.hpp"

namespace supctl {
namespace {

// Ctrl-\, and the codes for it after a program such as vim has asked for keys with their modifiers.
constexpr std::string_view detach_keys[] = {"\034", "\033[27;5;92~", "\033[92;5u"};

constexpr size_t keys_per_request = 4096;
// A terminal is read even while the worker takes no keys, so that Ctrl-\ is seen.
constexpr size_t most_waiting_keys = 1024 * size_t{1024};
constexpr Duration wait_for_room = 50ms;
constexpr Duration wait_for_last_answer = 1s;
constexpr Duration time_to_notice_size = 150ms;
constexpr Duration time_to_connect = 1s;

// Sends keys and the terminal's size, one request at a time, and without waiting for supd.
class KeySender {
public:
    explicit KeySender(const ResolvedName& worker) : worker_(worker) {}

    void add(std::string_view keys) { keys_ += keys; }
    void resize(winsize size) {
        size_ = size;
        has_new_size_ = true;
    }
    size_t waiting() const { return keys_.size(); }
    bool is_idle() const { return keys_.empty() && !has_new_size_ && !request_; }

    pollfd watched() const { return {request_ ? request_->fd() : -1, POLLIN, 0}; }
    Time deadline() const { return is_idle() || request_ ? never : not_before_; }

    // A failure is only tried again: if the worker or supd has gone, the stream of output says so.
    void proceed(bool has_reply) {
        if (has_reply) read_reply();
        if (from_now(0s) < deadline()) return;
        const std::string keys = protocol::to_hex(std::string_view{keys_}.substr(0, keys_per_request));
        Result<Connection> opened = Connection::open(
            worker_.daemon.socket, {request::TerminalInput{worker_.name, keys, size_.ws_row, size_.ws_col}},
            from_now(time_to_connect));
        not_before_ = from_now(wait_for_room);
        if (!opened) return;
        request_.emplace(std::move(*opened));
        has_new_size_ = false;
    }

private:
    void read_reply() {
        const Result<bool> is_open = request_->receive(never);
        const std::optional<protocol::Line> line = request_->take_line();
        if (!line && is_open && *is_open) return;
        const size_t taken = line ? parse_number<size_t>(Json{line->json}["taken"].text()).value_or(0) : 0;
        keys_.erase(0, taken);
        if (taken > 0) not_before_ = {};
        request_.reset();
    }

    const ResolvedName& worker_;
    std::string keys_;
    winsize size_ = size_of_caller();
    bool has_new_size_ = false;
    Time not_before_{};
    std::optional<Connection> request_;
};

class Session {
public:
    Session(const ResolvedName& worker, Connection stream)
        : worker_(worker), name_(worker.daemon.prefix + worker.name), stream_(std::move(stream)) {}

    Result<std::string> run() {
        while (!outcome_) {
            const bool reads_keys =
                is_attached_ && !has_input_ended_ && sender_.waiting() < most_waiting_keys;
            std::array<pollfd, 3> watched{
                {{stream_.fd(), POLLIN, 0}, {reads_keys ? STDIN_FILENO : -1, POLLIN, 0}, sender_.watched()}};
            signals_.poll(watched, std::min({sender_.deadline(), true_size_at_, detach_at_}));
            if (signals_.has_fatal()) break;
            const bool is_resized = signals_.take_resize_or_continue() && is_attached_;
            if (is_resized) terminal_.take_keyboard();
            if (is_resized || from_now(0s) >= true_size_at_) send_true_size();
            if (watched[1].revents != 0) read_keys();
            if (watched[0].revents != 0) read_output();
            sender_.proceed(watched[2].revents != 0);
            if (has_input_ended_ && sender_.is_idle())
                detach_at_ = std::min(detach_at_, from_now(wait_after_input_));
            if (signals_.has_fatal() || from_now(0s) >= detach_at_) break;
        }
        return outcome_.value_or(fmt::format("detached from {}", name_));
    }

private:
    void read_keys() {
        std::array<char, keys_per_request> buffer;
        const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
        // The end of the input is not passed on, since most programs would exit at that.
        if (count == 0 || (count < 0 && errno != EAGAIN)) has_input_ended_ = true;
        if (count <= 0) return;
        const std::string_view keys{buffer.data(), static_cast<size_t>(count)};
        size_t end = std::string_view::npos;
        for (const std::string_view key : detach_keys) end = std::min(end, keys.find(key));
        sender_.add(keys.substr(0, end));
        if (end == std::string_view::npos) return;
        has_input_ended_ = true;
        wait_after_input_ = 0s;
        detach_at_ = from_now(wait_for_last_answer);  // even if the keys before it cannot be delivered
    }

    void read_output() {
        const Result<bool> is_open = stream_.receive(never);
        if (!is_open || !*is_open) outcome_ = is_open ? lost_daemon() : is_open.error();
        while (const std::optional<protocol::Line> line = stream_.take_line()) {
            using Kind = protocol::Line::Kind;
            if (line->kind == Kind::item) show(Json{line->json}["output"].text());
            if (line->kind == Kind::missed) ask_for_redraw();
            if (line->kind == Kind::failure)
                outcome_ = read_failure(line->json, worker_.daemon.process_name());
            if (line->kind == Kind::reply)
                outcome_ = fmt::format("{} {}", name_, printable(Json{line->json}["reason"].text()));
        }
    }

    void show(const std::string& hex) {
        const bool is_first = !std::exchange(is_attached_, true);
        if (is_first && ::isatty(STDIN_FILENO) == 1) {
            // First, so that whoever has read the line can already press that key.
            terminal_.take_keyboard();
            signals_.write(STDERR_FILENO, fmt::format("supctl: attached to {}; Ctrl-\\ detaches\r\n", name_));
        }
        if (!terminal_.show(protocol::from_hex(hex).value_or("")) && !outcome_)
            outcome_ = errno_error("cannot write the output of {}", name_);
        if (is_first) ask_for_redraw();
    }

    // A program draws its whole screen only if the size has really changed, so this changes it twice.
    void ask_for_redraw() {
        winsize size = size_of_caller();
        if (!terminal_.shows_drawing() || size.ws_col < 2) return;
        --size.ws_col;
        sender_.resize(size);
        true_size_at_ = from_now(time_to_notice_size);
    }

    void send_true_size() {
        sender_.resize(size_of_caller());
        true_size_at_ = never;
    }

    Error lost_daemon() const {
        return with_exit_status(
            ExitStatus::no_daemon,
            failure("supd went away; after a crash it recovers with {0} still running, so "
                    "try supctl attach {0} again",
                    name_));
    }

    const ResolvedName& worker_;
    std::string name_;
    Connection stream_;
    CaughtSignals signals_;  // outlives `terminal_`, which is so restored before a signal takes effect
    CallerTerminal terminal_{signals_};
    KeySender sender_{worker_};
    bool is_attached_ = false;
    bool has_input_ended_ = false;
    Duration wait_after_input_ = wait_for_last_answer;
    Time true_size_at_ = never;
    Time detach_at_ = never;
    std::optional<Result<std::string>> outcome_;
};

}  // namespace

Result<std::string> attach_to_worker(const ResolvedName& worker) {
    const winsize size = size_of_caller();
    Result<Connection> stream =
        Connection::open(worker.daemon.socket, {request::Attach{worker.name, size.ws_row, size.ws_col}},
                         worker.daemon.deadline);
    if (!stream) return stream.error();
    return Session{worker, std::move(*stream)}.run();
}

}  // namespace supctl
