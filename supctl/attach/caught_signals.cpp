#include "caught_signals.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

namespace supctl {
namespace {

std::atomic<int> fatal_signal = 0;
std::atomic<bool> is_resized_or_continued = false;

void note_signal(int number) {
    if (number == SIGWINCH || number == SIGCONT) {
        is_resized_or_continued = true;
    } else if (number != SIGTSTP) {
        fatal_signal = number;
    }
}

}  // namespace

CaughtSignals::CaughtSignals() {
    sigset_t caught;
    ::sigemptyset(&caught);
    for (const int number : numbers) ::sigaddset(&caught, number);
    ::sigprocmask(SIG_BLOCK, &caught, &earlier_mask_);
    struct sigaction action {};
    action.sa_handler = note_signal;
    for (size_t index = 0; index < numbers.size(); ++index) {
        ::sigaction(numbers[index], nullptr, &earlier_actions_[index]);
        if (earlier_actions_[index].sa_handler != SIG_IGN) ::sigaction(numbers[index], &action, nullptr);
    }
}

CaughtSignals::~CaughtSignals() {
    for (size_t index = 0; index < numbers.size(); ++index)
        ::sigaction(numbers[index], &earlier_actions_[index], nullptr);
    std::raise(SIGWINCH);  // the earlier handler may have missed one
    ::sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr);
    if (const int number = fatal_signal.exchange(0)) std::raise(number);
}

void CaughtSignals::poll(std::span<pollfd> watched, supd::Time deadline) const {
    using namespace std::chrono_literals;
    const auto left = std::clamp<supd::Duration>(deadline - std::chrono::steady_clock::now(), 0s, 24h);
    const timespec timeout{left / 1s, (left % 1s).count()};
    const timespec no_wait{};
    ::ppoll(watched.data(), watched.size(), is_resized_or_continued ? &no_wait : &timeout, &earlier_mask_);
    // ppoll delivers no signal if a descriptor is ready, and a new size must come before later keys.
    sigset_t blocked;
    ::sigprocmask(SIG_SETMASK, &earlier_mask_, &blocked);
    ::sigprocmask(SIG_SETMASK, &blocked, nullptr);
}

bool CaughtSignals::write(int fd, std::string_view bytes) const {
    sigset_t blocked;
    ::sigprocmask(SIG_SETMASK, &earlier_mask_, &blocked);
    while (!bytes.empty() && !has_fatal()) {
        const ssize_t count = ::write(fd, bytes.data(), bytes.size());
        if (count < 0 && errno != EINTR && errno != EAGAIN) break;
        if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
        if (pollfd room{fd, POLLOUT, 0}; count < 0) ::poll(&room, 1, 100);
    }
    ::sigprocmask(SIG_SETMASK, &blocked, nullptr);
    return bytes.empty();
}

bool CaughtSignals::has_fatal() const { return fatal_signal != 0; }

bool CaughtSignals::take_resize_or_continue() { return is_resized_or_continued.exchange(false); }

}  // namespace supctl
