#include "supctl/top/top.hpp"

#include <algorithm>

#include "recent_events.hpp"
#include "screen.hpp"
#include "supctl/views/log_line.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

constexpr Duration refresh_interval = 1s;
constexpr Duration event_interval = 200ms;
constexpr Duration request_timeout = 2s;
constexpr Duration notice_lifetime = 4s;
constexpr uint32_t shown_log_lines = 500;

// The position in a list after an arrow, page, home or end key.
size_t position_after_key(size_t position, int key, size_t count, size_t page_size) {
    const size_t last = std::max<size_t>(count, 1) - 1;
    switch (key) {
    case keys::up: return position - std::min<size_t>(position, 1);
    case keys::down: return std::min(position + 1, last);
    case keys::page_up: return position - std::min(position, page_size);
    case keys::page_down: return std::min(position + page_size, last);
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
    case Action::logs: return request::Logs{.name = name, .lines = shown_log_lines, .unfinished = true};
    case Action::why: break;
    }
    return request::Why{name};
}

class Top {
public:
    Top(Daemon daemon, Screen screen)
        : daemon_(std::move(daemon)),
          screen_(std::move(screen)),
          can_measure_(shares_pids_with(daemon_with_timeout())) {
        view_.unicode = screen_.has_unicode();
    }

    Result<ExitStatus> run() {
        Time due{};
        while (true) {
            const Time now = from_now(0s);
            const bool is_due = now >= due;
            if (recent_events_.read_available() || is_due) {
                if (const auto refreshed = refresh(is_due); !refreshed) return refreshed.error();
            }
            if (is_due) due = from_now(refresh_interval);
            if (now >= notice_ends_) view_.notice.clear();
            draw();
            const int key = screen_.await_key(event_interval);
            if (key != keys::none && !handle_key(key)) return ExitStatus::done;
        }
    }

private:
    struct ChildAction {
        Action action;
        std::string name;
    };

    struct Pager {
        ChildAction shown;
        std::vector<std::string> lines;
        size_t scroll_back = 0;
    };

    Daemon daemon_with_timeout() const { return daemon_.with_timeout(request_timeout); }

    Result<> refresh(bool measures) {
        auto tree = daemon_with_timeout().tree();
        if (!tree && (view_.tree.empty() || exit_status_of(tree.error()) != ExitStatus::timed_out))
            return tree.error();
        if (!tree) {
            show_notice(tree.error().message);
            return {};
        }
        // Keep the same child selected, even if it has moved to another row.
        if (!view_.tree.empty()) {
            const auto same = std::ranges::find(*tree, view_.tree[view_.selected].name, &Node::name);
            view_.selected =
                same == tree->end() ? std::min(view_.selected, tree->size() - 1) : same - tree->begin();
        }
        const bool has_new_rows = !std::ranges::equal(*tree, view_.tree, {}, &Node::pid, &Node::pid);
        view_.tree = std::move(*tree);
        if (can_measure_ && (measures || has_new_rows)) view_.usages = meter_.measure(view_.tree);
        view_.usages.resize(view_.tree.size());
        recent_events_.subscribe(daemon_, view_.tree);
        view_.events = recent_events_.lines();
        if (pager_ && pager_->scroll_back == 0) pager_->lines = fetch_lines(pager_->shown);
        return {};
    }

    void draw() {
        const ScreenSize size = screen_.size();
        if (pager_) {
            const auto& [action, name] = pager_->shown;
            const std::string title = fmt::format("{} {}", name_of(action), name);
            return screen_.show(pager_frame(title, pager_->lines, pager_->scroll_back, size));
        }
        const size_t rows = tree_rows(view_, size);
        const size_t earliest = std::max(view_.selected + 1, rows) - rows;
        const size_t latest = std::min(view_.selected, view_.tree.size() - rows);
        view_.first_shown = std::clamp(view_.first_shown, earliest, latest);
        screen_.show(tree_frame(view_, size));
    }

    // Returns false if the user has asked to quit.
    bool handle_key(int key) {
        const bool leaves = key == 'q' || key == keys::escape;
        const size_t page_size = screen_.size().height / 2;
        view_.notice.clear();
        if (const auto child_action = std::exchange(unconfirmed_, std::nullopt)) {
            if (key == 'y') send_action(*child_action);
        } else if (pager_) {
            const size_t last = pager_->lines.size() - 1;
            pager_->scroll_back =
                last - position_after_key(last - pager_->scroll_back, key, last + 1, page_size);
            if (leaves) pager_.reset();
        } else {
            view_.selected = position_after_key(view_.selected, key, view_.tree.size(), page_size);
            handle_child_key(view_.tree[view_.selected], key);
            return key != 'q';
        }
        return true;
    }

    void handle_child_key(const Node& node, int key) {
        if (key == 'l' || key == '\n' || key == 'w') {
            const ChildAction shown{key == 'w' ? Action::why : Action::logs, node.name};
            pager_ = Pager{shown, fetch_lines(shown)};
        } else if (key == 'u') {
            send_action({Action::start, node.name});
        } else if (key == 'r' || key == 's') {
            const ChildAction child_action{key == 'r' ? Action::restart : Action::stop, node.name};
            if (!node.is_supervisor) return send_action(child_action);
            unconfirmed_ = child_action;
            show_notice(fmt::format("{} {} and all below it? y/n", name_of(child_action.action), node.name),
                        forever);
        }
    }

    void send_action(const ChildAction& child_action) {
        const auto child = daemon_with_timeout().resolve(child_action.name);
        if (!child) return show_notice(child.error().message);
        const auto accepted =
            child->daemon.ask({.body = request_for(child_action.action, child->name), .wait = false});
        show_notice(accepted
                        ? fmt::format("asked supd to {} {}", name_of(child_action.action), child_action.name)
                        : accepted.error().message);
    }

    // The lines for the pager: at least one, which may be an error.
    std::vector<std::string> fetch_lines(const ChildAction& shown) const {
        const auto child = daemon_with_timeout().resolve(shown.name);
        if (!child) return {printable(child.error().message)};
        std::vector<std::string> lines;
        StreamHandlers handlers;
        handlers.item = [&](const std::string& json) {
            LogLine line = LogLine::of(Json{json});
            line.time = clock_time(line.time);
            lines.push_back(line.text());
        };
        const auto result = child->daemon.ask({request_for(shown.action, child->name)}, handlers);
        if (!result) return {printable(result.error().message)};
        for (const Json& line : Json{*result}["text"].items()) lines.push_back(printable(line.text()));
        if (lines.empty()) lines.emplace_back("(no output yet)");
        return lines;
    }

    void show_notice(std::string notice, Duration lifetime = notice_lifetime) {
        view_.notice = std::move(notice);
        notice_ends_ = from_now(lifetime);
    }

    Daemon daemon_;
    Screen screen_;
    bool can_measure_;
    UsageMeter meter_;
    RecentEvents recent_events_;
    TreeView view_;
    Time notice_ends_;
    std::optional<ChildAction> unconfirmed_;
    std::optional<Pager> pager_;
};

}  // namespace

Result<ExitStatus> show_top(const Daemon& daemon) {
    auto screen = Screen::open();
    if (!screen) return screen.error();
    return Top{daemon, std::move(*screen)}.run();
}

}  // namespace supctl
