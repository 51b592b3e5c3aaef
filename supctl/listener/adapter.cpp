#include "adapter.hpp"

#include <poll.h>
#include <sys/stat.h>

#include <array>
#include <set>

#include "conversation.hpp"
#include "event_feed.hpp"
#include "pool_file.hpp"
#include "supctl/client/daemon.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supctl::listener {
namespace {

constexpr Duration wait_for_daemon = 2s;
constexpr std::chrono::milliseconds retry_pause = 200ms;

Duration since_1970() { return std::chrono::system_clock::now().time_since_epoch(); }

// After such an event, the tree may differ in ways that no event tells of.
bool may_change_tree(const DaemonEvent& event) {
    return event.kind == "commanded" || event.kind == "reloaded" || event.requested;
}

class Adapter {
public:
    Adapter(const Options& options, const Surroundings& surroundings, UniqueFd to_listener,
            UniqueFd from_listener)
        : options_(options),
          surroundings_(surroundings),
          to_listener_(std::move(to_listener)),
          from_listener_(std::move(from_listener)),
          conversation_(options.takes_any_result) {}

    void run() {
        while (to_listener_ || from_listener_) {
            const Result<> worked = work();
            if (!worked && worked.error().message != last_error_)
                warn("gets no events for now: " + worked.error().message);
            last_error_ = worked ? "" : worked.error().message;
            wait();
        }
        if (outcome_ != Conversation::Outcome::nothing) std::ignore = work();
    }

private:
    void warn(const std::string& text) const {
        std::ignore =
            write_all(STDERR_FILENO, fmt::format("supctl: the listener {} {}\n", surroundings_.worker, text));
    }

    int timeout_in_ms() const {
        if (!last_error_.empty() || feed_.fd() < 0) return static_cast<int>(retry_pause.count());
        const std::optional<int64_t> seconds = tick_period(options_);
        if (!seconds) return -1;
        const std::chrono::seconds period{*seconds};
        return static_cast<int>(
            std::chrono::ceil<std::chrono::milliseconds>(period - since_1970() % period).count());
    }

    void wait() {
        std::array<pollfd, 3> watched{
            {{from_listener_.get(), POLLIN, 0}, {to_listener_.get(), 0, 0}, {feed_.fd(), POLLIN, 0}}};
        ::poll(watched.data(), watched.size(), timeout_in_ms());
        if (watched[0].revents != 0) read_listener();
        if (watched[1].revents != 0) to_listener_.reset();
        if (watched[2].revents == 0) return;
        for (EventFeed::Item& item : feed_.read()) {
            const bool is_unknown = !item.event.name.empty() && seen_names_.insert(item.event.name).second;
            needs_tree_ = needs_tree_ || is_unknown || may_change_tree(item.event);
            items_.push_back(std::move(item));
        }
    }

    void read_listener() {
        std::array<char, 64 * bounds::kib> buffer{};
        const ssize_t count = ::read(from_listener_.get(), buffer.data(), buffer.size());
        if (count <= 0) return from_listener_.reset();
        const std::string_view bytes{buffer.data(), static_cast<size_t>(count)};
        std::ignore = write_all(STDOUT_FILENO, bytes);
        const bool was_broken = !conversation_.violation().empty();
        if (const auto outcome = conversation_.read(bytes); outcome != Conversation::Outcome::nothing)
            outcome_ = outcome;
        if (!was_broken && !conversation_.violation().empty())
            warn(conversation_.violation() + ", so it gets no more events; send its other output to stderr");
    }

    // The pool's state is in the scratch directory of its first listener.
    Result<Tree> fetch_tree() {
        Result<Tree> tree = Daemon{surroundings_.socket, from_now(wait_for_daemon)}.local_tree();
        if (!tree) return tree;
        const auto own = std::ranges::find(*tree, surroundings_.worker, &Node::name);
        if (own == tree->end()) return failure("it is not in the tree");
        const std::string& directory = surroundings_.state_directory;
        pool_directory_ = own->depth == 1
                              ? directory
                              : directory.substr(0, directory.rfind('/') + 1) + (*tree)[own->parent + 1].name;
        for (const Node& node : *tree) seen_names_.insert(node.name);
        return tree;
    }

    // The listener's answer is recorded first, and whether or not supd can be reached.
    Result<> work() {
        if (outcome_ != Conversation::Outcome::nothing) {
            const bool is_accepted = outcome_ == Conversation::Outcome::accepted;
            Result<> recorded = update_pool(
                [&](Pool& pool) { is_accepted ? pool.acknowledge() : pool.take_back(surroundings_.worker); });
            if (!recorded) return recorded;
            outcome_ = Conversation::Outcome::nothing;
        }
        if (!to_listener_) return {};
        if (feed_.fd() < 0) {
            if (Result<> connected = feed_.connect(surroundings_.socket, from_now(wait_for_daemon));
                !connected)
                return connected;
        }
        std::optional<Tree> tree;
        if (needs_tree_) {
            Result<Tree> fetched = fetch_tree();
            if (!fetched) return fetched.error();
            tree = std::move(*fetched);
            needs_tree_ = feed_.is_readable();
        }
        return pass_on_events(tree);
    }

    Result<> pass_on_events(const std::optional<Tree>& tree) {
        std::optional<std::string> message;
        Result<> updated = update_pool([&](Pool& pool) {
            if (tree) pool.add_from(*tree);
            for (const EventFeed::Item& item : items_) pool.take(item.event, item.sequence_before);
            if (tree && !needs_tree_) pool.catch_up_with(*tree);
            pool.add_ticks();
            if (conversation_.is_ready()) message = pool.dispatch();
            if (pool.is_caught_up_for_stop())
                ::mknod((surroundings_.state_directory + std::string{caught_up_mark}).c_str(), S_IFREG | 0600,
                        0);
        });
        if (!updated) return updated;
        items_.clear();
        if (!message) return {};
        conversation_.event_sent();
        std::ignore = write_all(to_listener_.get(), *message);  // the end of the listener's run takes it back
        return {};
    }

    Result<> update_pool(const std::function<void(Pool&)>& change) {
        size_t discarded = 0;
        Result<> updated = update_pool_file(pool_directory_, [&](PoolState& state) {
            Pool pool{state,
                      options_,
                      {surroundings_.worker, static_cast<uint32_t>(surroundings_.pid)},
                      since_1970() / 1s};
            change(pool);
            discarded = pool.discarded();
        });
        if (discarded > 0 && conversation_.violation().empty() && !std::exchange(has_told_of_overflow_, true))
            warn("has missed events, since more than its buffer_size were waiting; raise that");
        return updated;
    }

    const Options& options_;
    const Surroundings& surroundings_;
    UniqueFd to_listener_;
    UniqueFd from_listener_;
    Conversation conversation_;
    Conversation::Outcome outcome_ = Conversation::Outcome::nothing;  // until the pool has it
    EventFeed feed_;
    std::vector<EventFeed::Item> items_;  // until the pool has them
    std::set<std::string> seen_names_;
    bool needs_tree_ = true;
    bool has_told_of_overflow_ = false;
    std::string pool_directory_;
    std::string last_error_;
};

}  // namespace

void run_adapter(const Options& options, const Surroundings& surroundings, UniqueFd to_listener,
                 UniqueFd from_listener) {
    Adapter{options, surroundings, std::move(to_listener), std::move(from_listener)}.run();
}

}  // namespace supctl::listener
