#include "supctl/top/top.hpp"

#include <algorithm>

#include "feed.hpp"
#include "screen.hpp"
#include "supctl/views/log_line.hpp"
#include "supd/base/text.hpp"
#include "supd/protocol/socket.hpp"

namespace supctl {
namespace {

constexpr Duration refresh_interval = 1s;
constexpr Duration event_interval = 200ms;
constexpr Duration patience_with_supd = 2s;
constexpr Duration notice_lifetime = 4s;
constexpr uint32_t shown_log_lines = 500;

// From another PID namespace, supd's pids would name strangers here.
bool shares_pids_with(const Daemon& daemon) {
    const auto identity = daemon.ask({request::Ping{}});
    const auto connection = protocol::connect_to(daemon.socket);
    if (!identity || !connection) return false;
    const auto peer = protocol::peer_of(connection->get());
    return peer && std::to_string(peer->pid) == Json{*identity}["pid"].text();
}

// Where a key takes a position in a list.
size_t moved(size_t position, int key, size_t count, size_t page) {
    const size_t last = std::max<size_t>(count, 1) - 1;
    switch (key) {
    case keys::up: return position - std::min<size_t>(position, 1);
    case keys::down: return std::min(position + 1, last);
    case keys::page_up: return position - std::min(position, page);
    case keys::page_down: return std::min(position + page, last);
    case keys::home: return 0;
    case keys::end: return last;
    default: return std::min(position, last);
    }
}

// What the user can ask for about the selected child. The names appear on the screen.
SUPD_ENUM(Action, start, stop, restart, logs, why);

request::Any request_for(Action action, const std::string& name) {
    switch (action) {
    case Action::start: return request::Start{.names = {name}};
    case Action::stop: return request::Stop{.names = {name}};
    case Action::restart: return request::Restart{.names = {name}};
    case Action::logs: return request::Logs{.name = name, .lines = shown_log_lines};
    case Action::why: break;
    }
    return request::Why{name};
}

class Top {
public:
    Top(Daemon daemon, Screen screen)
        : daemon_(std::move(daemon)), screen_(std::move(screen)), can_measure_(shares_pids_with(supd())) {
        scene_.unicode = screen_.has_unicode();
    }

    Result<Exit> run() {
        Time due{};
        while (true) {
            const Time now = from_now(0s);
            const bool is_due = now >= due;
            if (feed_.collect() || is_due) {
                if (const auto refreshed = refresh(is_due); !refreshed) return refreshed.error();
            }
            if (is_due) due = from_now(refresh_interval);
            if (now >= notice_ends_) scene_.notice.clear();
            draw();
            const int key = screen_.await_key(event_interval);
            if (key != keys::none && !press(key)) return Exit::done;
        }
    }

private:
    struct Order {
        Action action;
        std::string name;
    };

    struct Reading {
        Order subject;
        std::vector<std::string> lines;
        size_t back = 0;
    };

    Daemon supd() const { return daemon_.within(patience_with_supd); }

    Result<> refresh(bool measures) {
        auto tree = supd().tree();
        if (!tree && (scene_.tree.empty() || exit_of(tree.error()) != Exit::timed_out)) return tree.error();
        if (!tree) {
            notify(tree.error().message);
            return {};
        }
        // The choice follows a child, not a row.
        if (!scene_.tree.empty()) {
            const auto same = std::ranges::find(*tree, scene_.tree[scene_.chosen].name, &Node::name);
            scene_.chosen =
                same == tree->end() ? std::min(scene_.chosen, tree->size() - 1) : same - tree->begin();
        }
        const bool has_new_rows = !std::ranges::equal(*tree, scene_.tree, {}, &Node::pid, &Node::pid);
        scene_.tree = std::move(*tree);
        if (can_measure_ && (measures || has_new_rows)) scene_.usages = meter_.measure(scene_.tree);
        scene_.usages.resize(scene_.tree.size());
        feed_.follow(daemon_, scene_.tree);
        scene_.events = feed_.lines();
        if (reading_ && reading_->back == 0) reading_->lines = read(reading_->subject);
        return {};
    }

    void draw() {
        const ScreenSize size = screen_.size();
        if (reading_) {
            const auto& [action, name] = reading_->subject;
            const std::string title = fmt::format("{} {}", name_of(action), name);
            return screen_.show(text_page(title, reading_->lines, reading_->back, size));
        }
        const size_t rows = tree_rows(scene_, size);
        const size_t earliest = std::max(scene_.chosen + 1, rows) - rows;
        const size_t latest = std::min(scene_.chosen, scene_.tree.size() - rows);
        scene_.first_shown = std::clamp(scene_.first_shown, earliest, latest);
        screen_.show(tree_page(scene_, size));
    }

    // False to quit.
    bool press(int key) {
        const bool leaves = key == 'q' || key == keys::escape;
        const size_t page = screen_.size().height / 2;
        scene_.notice.clear();
        if (const auto order = std::exchange(unconfirmed_, std::nullopt)) {
            if (key == 'y') carry_out(*order);
        } else if (reading_) {
            const size_t last = reading_->lines.size() - 1;
            reading_->back = last - moved(last - reading_->back, key, last + 1, page);
            if (leaves) reading_.reset();
        } else {
            scene_.chosen = moved(scene_.chosen, key, scene_.tree.size(), page);
            act_on(scene_.tree[scene_.chosen], key);
            return key != 'q';
        }
        return true;
    }

    void act_on(const Node& node, int key) {
        if (key == 'l' || key == '\n' || key == 'w') {
            const Order subject{key == 'w' ? Action::why : Action::logs, node.name};
            reading_ = Reading{subject, read(subject)};
        } else if (key == 'u') {
            carry_out({Action::start, node.name});
        } else if (key == 'r' || key == 's') {
            const Order order{key == 'r' ? Action::restart : Action::stop, node.name};
            if (!node.is_supervisor) return carry_out(order);
            unconfirmed_ = order;
            notify(fmt::format("{} {} and all below it? y/n", name_of(order.action), node.name), forever);
        }
    }

    void carry_out(const Order& order) {
        const auto child = supd().resolve(order.name);
        if (!child) return notify(child.error().message);
        const auto accepted =
            child->daemon.ask({.body = request_for(order.action, child->name), .wait = false});
        notify(accepted ? fmt::format("asked supd to {} {}", name_of(order.action), order.name)
                        : accepted.error().message);
    }

    // Never empty.
    std::vector<std::string> read(const Order& subject) const {
        const auto child = supd().resolve(subject.name);
        if (!child) return {printable(child.error().message)};
        std::vector<std::string> lines;
        Listener listener;
        listener.item = [&](const std::string& json) {
            LogLine line = LogLine::of(Json{json});
            line.time = clock_time(line.time);
            lines.push_back(line.text());
        };
        const auto result = child->daemon.ask({request_for(subject.action, child->name)}, listener);
        if (!result) return {printable(result.error().message)};
        for (const Json& line : Json{*result}["text"].items()) lines.push_back(printable(line.text()));
        if (lines.empty()) lines.emplace_back("(no output yet)");
        return lines;
    }

    void notify(std::string notice, Duration lifetime = notice_lifetime) {
        scene_.notice = std::move(notice);
        notice_ends_ = from_now(lifetime);
    }

    Daemon daemon_;
    Screen screen_;
    bool can_measure_;
    UsageMeter meter_;
    EventFeed feed_;
    Scene scene_;
    Time notice_ends_;
    std::optional<Order> unconfirmed_;
    std::optional<Reading> reading_;
};

}  // namespace

Result<Exit> show_top(const Daemon& daemon) {
    auto screen = Screen::open();
    if (!screen) return screen.error();
    return Top{daemon, std::move(*screen)}.run();
}

}  // namespace supctl
