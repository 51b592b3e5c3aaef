#include "socket_repair.hpp"

#include <sys/inotify.h>

#include <array>

#include "supd/base/text.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::daemon {
namespace {

// Long enough for `rm -r` to remove the socket's directory too, which it could not if the socket were back.
constexpr Duration time_to_settle = 100ms;
constexpr Duration time_between_tries = 1s;

// Gives a new listener if the file of `current` has gone. It blocks.
Result<std::optional<control::Listener>> watch_or_replace(int inotify,
                                                          const control::SavedListener& current) {
    // The socket keeps its inode alive, so a deletion shows only as a change of the count of links.
    ::inotify_add_watch(inotify, current.address.c_str(), IN_ATTRIB | IN_MOVE_SELF | IN_DONT_FOLLOW);
    if (control::has_its_file(current)) return std::optional<control::Listener>{};
    if (protocol::is_default_socket(current.address))
        std::ignore = protocol::runtime_directory({{current.address.substr(0, current.address.rfind('/'))}});
    Result<control::Listener> opened =
        control::Listener::open(current.address, current.read_group, current.permissions);
    if (!opened) return opened.error();
    return std::optional{std::move(*opened)};
}

}  // namespace

SocketRepair::SocketRepair(loop::Loop& loop, logs::Logs& logs, const control::SavedListener& listener,
                           Replaced replaced)
    : loop_(loop),
      logs_(logs),
      listener_(listener),
      replaced_(std::move(replaced)),
      inotify_(std::make_shared<UniqueFd>()),
      next_check_(loop, [this] { check(); }) {
    next_check_.start(time_to_settle);  // so a supd that is over at once never has an inotify descriptor
}

// Closing an inotify descriptor waits some milliseconds for the kernel.
SocketRepair::~SocketRepair() {
    watch_ = {};
    if (!*inotify_) return;
    auto close = [inotify = std::move(inotify_)]() mutable {
        inotify.reset();
        return Result<>{};
    };
    loop::BlockingCall::start(loop_, std::move(close), [](const Result<>&) {}).detach();
}

void SocketRepair::file_changed() {
    std::array<char, 4096> events;
    std::ignore = ::read(inotify_->get(), events.data(), events.size());
    if (!next_check_.is_running()) next_check_.start(time_to_settle);
}

void SocketRepair::check() {
    if (is_checking_) return next_check_.start(time_between_tries);
    if (!*inotify_) inotify_->reset(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    if (*inotify_ && !watch_) {
        auto watch =
            loop::Watch::create(loop_, inotify_->get(), loop::readable, [this](unsigned) { file_changed(); });
        if (watch) watch_ = std::move(*watch);
    }
    is_checking_ = true;
    check_ = loop::BlockingCall::start(
        loop_,
        [inotify = inotify_, current = listener_] { return watch_or_replace(inotify->get(), current); },
        [this](Result<std::optional<control::Listener>> replacement) { checked(std::move(replacement)); });
}

void SocketRepair::checked(Result<std::optional<control::Listener>> replacement) {
    is_checking_ = false;
    if (!replacement) {
        if (!replacement.error().is_shortage() && !std::exchange(has_warned_, true)) {
            logs_.log(
                "warning: the control socket is gone, so supctl cannot reach this supd until it is back: " +
                replacement.error().message);
        }
        return next_check_.start(time_between_tries);
    }
    has_warned_ = false;
    std::optional<control::Listener>& listener = *replacement;
    if (!listener) return;
    replaced_(std::move(*listener));
    logs_.log(fmt::format("the control socket {} was deleted; made it again", printable(listener_.address)),
              {logs::Level::info});
    check();  // which watches the new file
}

}  // namespace supd::daemon
