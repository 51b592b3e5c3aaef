#include "supd/process/forked_call.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <optional>

#include "supd/base/files.hpp"
#include "supd/base/memory.hpp"
#include "supd/process/own_descriptors.hpp"

namespace supd::process {
namespace {

constexpr Duration longest_call = 60s;

// It precedes the text. The end of the pipe would not do: to exit, the copy has to close its log files, which
// may be on a hung file system.
struct Header {
    uint64_t size = 0;
    uint64_t is_error = 0;
};

std::string answer_of(const std::string& action, const ForkedCall::Work& work) {
    const Result<std::string> result = catch_out_of_memory(action.c_str(), work);
    const std::string& text = result ? *result : result.error().message;
    const Header header{text.size(), result ? 0U : 1U};
    return std::string{reinterpret_cast<const char*>(&header), sizeof header} + text;
}

std::optional<Header> header_of_whole(const std::string& answer) {
    Header header;
    if (answer.size() < sizeof header) return std::nullopt;
    std::memcpy(&header, answer.data(), sizeof header);
    return answer.size() - sizeof header == header.size ? std::optional{header} : std::nullopt;
}

}  // namespace

void ForkedCall::Copy::start(const std::string& action, const Work& work) {
    std::array<int, 2> ends{-1, -1};
    const bool has_pipe = ::pipe2(ends.data(), O_CLOEXEC) == 0;
    answer_pipe.reset(ends[0]);
    const UniqueFd write_end{ends[1]};
    pid = has_pipe ? ::fork() : -1;
    if (pid == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        std::set_terminate([] { ::_exit(1); });
        // A copy that hangs must not keep a port bound, or a pipe from ending.
        close_own_descriptors({write_end.get()});
        ::_exit(write_all(write_end.get(), answer_of(action, work)) ? 0 : 1);
    }
    if (pid > 0) return;
    // A reload may be the very cure for a shortage of processes or descriptors, so it must work in one.
    answer_pipe.reset();
    answer = answer_of(action, work);
}

bool ForkedCall::Copy::read_answer() {
    std::array<char, 16384> part;
    const ssize_t count = ::read(answer_pipe.get(), part.data(), part.size());
    if (count > 0) answer.append(part.data(), static_cast<size_t>(count));
    return count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR) || header_of_whole(answer);
}

Result<std::string> ForkedCall::Copy::outcome(const std::string& action) const {
    const std::optional<Header> header = header_of_whole(answer);
    if (!header) return failure("cannot {}: the process that did it was killed, or has crashed", action);
    std::string text = answer.substr(sizeof *header);
    if (header->is_error != 0) return Error{std::move(text)};
    return text;
}

ForkedCall::ForkedCall(loop::Loop& loop, std::string action, const Work& work, Done done)
    : action_(std::move(action)), done_(std::move(done)), timer_(loop, [this] {
          finish(copy_.pid > 0 ? failure("cannot {}: no answer within {}; is its file system hung?", action_,
                                         format_duration(longest_call))
                               : copy_.outcome(action_));
      }) {
    copy_.start(action_, work);
    timer_.start(copy_.pid > 0 ? longest_call : 0s);
    if (copy_.pid <= 0) return;
    auto watch = loop::Watch::create(loop, copy_.answer_pipe.get(), loop::readable, [this](unsigned) {
        if (!copy_.read_answer()) return;
        copy_.pid = 0;
        finish(copy_.outcome(action_));
    });
    if (watch) watch_ = std::move(*watch);
}

ForkedCall::~ForkedCall() {
    // Until its pipe has ended, it cannot have been reaped, so the pid is still its own.
    if (copy_.pid > 0 && ::fcntl(copy_.answer_pipe.get(), F_SETFL, O_NONBLOCK) == 0 && !copy_.read_answer())
        ::kill(copy_.pid, SIGKILL);
}

void ForkedCall::finish(const Result<std::string>& outcome) {
    watch_ = {};
    timer_.stop();
    std::exchange(done_, nullptr)(outcome);
}

Result<std::string> ForkedCall::run(const std::string& action, const Work& work,
                                    const std::function<bool()>& gives_up) {
    Copy copy;
    copy.start(action, work);
    constexpr int poll_milliseconds = 50;
    for (pollfd answer{copy.answer_pipe.get(), POLLIN, 0}; copy.pid > 0;) {
        if (::poll(&answer, 1, poll_milliseconds) > 0) {
            if (copy.read_answer()) break;
        } else if (gives_up && gives_up()) {
            ::kill(copy.pid, SIGKILL);
            return Error{fmt::format("gave up waiting to {}", action), ECANCELED};
        }
    }
    if (copy.pid > 0) ::waitpid(copy.pid, nullptr, 0);
    return copy.outcome(action);
}

}  // namespace supd::process
