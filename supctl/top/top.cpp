#include "supctl/top/top.hpp"

#include <algorithm>

#include "frame.hpp"
#include "pager.hpp"
#include "recent_events.hpp"
#include "screen.hpp"
#include "supctl/attach/attach.hpp"
#include "supctl/views/log_line.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

constexpr Duration refresh_interval = 1s;
constexpr Duration output_interval = 300ms;
constexpr Duration event_interval = 200ms;
constexpr Duration request_timeout = 2s;
constexpr Duration notice_lifetime = 4s;
constexpr uint32_t shown_log_lines = 500;

constexpr std::string_view tree_keys =
    "q quit  ? keys  / search  r restart  s stop  u start  a attach  l logs  w why";
constexpr std::string_view pager_keys =
    "q back  ? keys  / search  n older match  N newer match  arrows scroll";

constexpr std::string_view help_text =
    R"(arrows, j, k   select a child, or scroll; so do Page Up, Page Down, Home, End
r              restart the child
s              stop it
u              start it
a              attach to its terminal, if it has tty = true; Ctrl-\ comes back
l, Enter       show its logs on the whole screen
w              show why it is as it is
f              unfold the finished jobs, or fold them away
/              search for a child by its name, or else in the output
n, N           go to the next match, or back
?              show this list
q              go back, or quit)";

// What the user can ask for about the selected child. The names appear on the screen.
SUPD_ENUM(Action, start, stop, restart, logs, why);

request::Any request_for(Action action, const std::string& name, uint32_t lines = 0) {
    switch (action) {
    case Action::start: return request::Start{.names = {name}};
    case Action::stop: return request::Stop{.names = {name}};
    case Action::restart: return request::Restart{.names = {name}};
    case Action::logs: return request::Logs{.name = name, .lines = lines, .unfinished = true};
    case Action::why: break;
    }
    return request::Why{name};
}

// The names are aligned, and left out if the lines can be of only one worker.
std::vector<TextLine> text_of(const std::vector<LogLine>& output, bool has_names) {
    size_t width = 0;
    for (const LogLine& line : output) width = std::max(width, line.name.size());
    std::vector<TextLine> lines;
    lines.reserve(output.size());
    for (const LogLine& line : output) {
        const std::string name = has_names ? fmt::format("{:{}} ", printable(line.name), width) : "";
        lines.push_back({clock_time(line.time) + " " + name, displayed(line.message)});
    }
    return lines;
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
            if (now >= notice_ends_) notice_.clear();
            refresh_output();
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

    Daemon daemon_with_timeout() const { return daemon_.with_timeout(request_timeout); }

    Result<> refresh(bool measures) {
        auto tree = daemon_with_timeout().tree();
        if (!tree && (view_.tree.empty() || exit_status_of(tree.error()) != ExitStatus::timed_out))
            return tree.error();
        is_answering_ = static_cast<bool>(tree);
        if (!tree) {
            show_notice(tree.error().message);
            return {};
        }
        const bool has_new_rows = !std::ranges::equal(*tree, tree_, {}, &Node::pid, &Node::pid);
        tree_ = std::move(*tree);
        if (can_measure_ && (measures || has_new_rows)) usages_ = meter_.measure(tree_);
        usages_.resize(tree_.size());
        select(view_.tree.empty() ? "" : selected().name);
        recent_events_.subscribe(daemon_, tree_);
        view_.events = recent_events_.lines();
        // A pager that has been scrolled or searched holds still.
        if (pager_ && paged_ && pager_->scroll_back == 0 && pager_->query.empty())
            pager_->lines = fetch_lines(*paged_, shown_log_lines, true);
        return {};
    }

    // It asks again and again, since following a flood would cost supd more than a screenful does.
    void refresh_output() {
        const ScreenSize size = screen_.size();
        if (pager_ || !is_answering_ || !has_output_pane(size)) return;
        if (selected().name == output_name_ && from_now(0s) < output_due_) return;
        output_name_ = selected().name;
        view_.output = fetch_lines({Action::logs, output_name_}, static_cast<uint32_t>(size.height),
                                   selected().is_supervisor);
        output_due_ = from_now(output_interval);
    }

    const Node& selected() const { return view_.tree[view_.selected]; }

    // It copies the name, which may be in a row that is about to be replaced.
    void select(std::string_view name) { view_.set_nodes(tree_, usages_, folds_, std::string{name}); }

    void draw() {
        const ScreenSize size = screen_.size();
        view_.scroll_to_selected(size);
        Frame frame = pager_ ? pager_->frame(size) : tree_frame(view_, size);
        frame.resize(std::max<size_t>(size.height, 1) - 1);
        if (typed_ || !notice_.empty()) {
            frame.push_back({{printable(typed_ ? "/" + *typed_ : notice_), Tone::plain, Emphasis::heading}});
        } else {
            frame.push_back({{std::string{pager_ ? pager_keys : tree_keys}, Tone::faint}});
        }
        screen_.show(frame);
    }

    // Returns false if the user has asked to quit.
    bool handle_key(int key) {
        notice_.clear();
        if (const auto child_action = std::exchange(unconfirmed_, std::nullopt)) {
            if (key == 'y') send_action(*child_action);
        } else if (typed_) {
            handle_search_key(key);
        } else if (key == '/') {
            typed_.emplace();
            searched_from_ = selected().name;
        } else if (key == '?') {
            paged_.reset();
            pager_ = Pager{"Keys"};
            for (const std::string_view line : split(help_text, '\n'))
                pager_->lines.push_back({"", std::string{line}});
        } else if (pager_) {
            handle_pager_key(key);
        } else {
            handle_tree_key(key);
            return key != 'q';
        }
        return true;
    }

    void handle_pager_key(int key) {
        pager_->scroll(key, screen_.size());
        if ((key == 'n' || key == 'N') && !pager_->query.empty() &&
            !pager_->find_next(key == 'n', screen_.size()))
            show_notice(fmt::format(R"(no {} line has "{}")", key == 'n' ? "older" : "newer", pager_->query));
        if (key == keys::end) pager_->query.clear();
        if (key == 'q' || key == keys::escape) pager_.reset();
    }

    void handle_tree_key(int key) {
        view_.selected =
            position_after_key(view_.selected, key, view_.tree.size(), screen_.size().height / 2);
        const Node node = selected();
        if (key == 'l' || key == '\n' || key == 'w') {
            open_pager({key == 'w' ? Action::why : Action::logs, node.name});
        } else if (key == 'a') {
            attach(node.name);
        } else if (key == 'f') {
            folds_ = !folds_;
            select(node.name);
        } else if (key == 'n' || key == 'N') {
            select_match(node.name, key == 'n' ? 1 : tree_.size() - 1);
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

    // In the tree, the selection follows what is typed. If no name has it, Enter looks in the output.
    void handle_search_key(int key) {
        if (key >= ' ' && key <= UINT8_MAX && key != keys::backspace) *typed_ += static_cast<char>(key);
        if (key == keys::backspace && !typed_->empty())
            typed_->resize(cut_to(*typed_, std::max<size_t>(width_of(*typed_), 1) - 1).size());
        query_ = key == keys::escape ? "" : *typed_;
        const bool is_name = !pager_ && select_match(searched_from_, 1);
        if (key == '\n' || key == keys::escape) typed_.reset();
        if (key != '\n' || is_name || query_.empty()) return;
        const bool was_in_tree = !pager_;
        if (was_in_tree) open_pager({Action::logs, selected().name});
        pager_->query = query_;
        if (pager_->find_last(screen_.size())) return;
        pager_->query.clear();
        if (was_in_tree) pager_.reset();
        show_notice(
            fmt::format(R"({} has "{}")", was_in_tree ? "no name, nor this output," : "no line", query_));
    }

    // Goes round the tree from the node `from`, and selects that one if no name matches.
    bool select_match(const std::string& from, size_t step) {
        const auto start = static_cast<size_t>(std::ranges::find(tree_, from, &Node::name) - tree_.begin());
        for (size_t count = 1; count <= tree_.size(); ++count) {
            const std::string& name = tree_[(start + count * step) % tree_.size()].name;
            if (find_match(name, query_) == std::string_view::npos) continue;
            select(name);
            return true;
        }
        select(from);
        return false;
    }

    void attach(const std::string& name) {
        const auto worker = daemon_with_timeout().resolve(name);
        if (!worker) return show_notice(worker.error().message);
        screen_.leave();
        const Result<std::string> outcome = attach_to_worker(*worker);
        show_notice(outcome ? *outcome : outcome.error().message);
    }

    void open_pager(const ChildAction& shown) {
        paged_ = shown;
        pager_ = Pager{printable(fmt::format("{} {}", name_of(shown.action), shown.name)),
                       fetch_lines(shown, shown_log_lines, true)};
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

    // At least one line, which may be an error.
    std::vector<TextLine> fetch_lines(const ChildAction& shown, uint32_t count, bool has_names) const {
        const auto child = daemon_with_timeout().resolve(shown.name);
        if (!child) return {{"", printable(child.error().message)}};
        std::vector<LogLine> output;
        StreamHandlers handlers;
        handlers.item = [&](const std::string& json) { output.push_back(LogLine::of(Json{json})); };
        const auto result = child->daemon.ask({request_for(shown.action, child->name, count)}, handlers);
        if (!result) return {{"", printable(result.error().message)}};
        std::vector<TextLine> lines = text_of(output, has_names);
        for (const Json& line : Json{*result}["text"].items()) lines.push_back({"", printable(line.text())});
        if (lines.empty()) lines.push_back({"(no output yet)", ""});
        return lines;
    }

    void show_notice(std::string notice, Duration lifetime = notice_lifetime) {
        notice_ = std::move(notice);
        notice_ends_ = from_now(lifetime);
    }

    Daemon daemon_;
    Screen screen_;
    bool can_measure_;
    UsageMeter meter_;
    RecentEvents recent_events_;
    Tree tree_;
    std::vector<std::optional<Usage>> usages_;  // by node
    bool is_answering_ = true;
    bool folds_ = true;
    TreeView view_;
    std::string output_name_;  // whose output the view has
    Time output_due_;
    std::string notice_;  // in place of the list of keys
    Time notice_ends_;
    std::optional<ChildAction> unconfirmed_;
    std::optional<Pager> pager_;
    std::optional<ChildAction> paged_;  // none for the list of keys
    std::optional<std::string> typed_;  // after `/`, until Enter
    std::string searched_from_;
    std::string query_;
};

}  // namespace

Result<ExitStatus> show_top(const Daemon& daemon) {
    auto screen = Screen::open();
    if (!screen) return screen.error();
    return Top{daemon, std::move(*screen)}.run();
}

}  // namespace supctl
