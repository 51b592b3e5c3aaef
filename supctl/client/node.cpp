#include "supctl/client/node.hpp"

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>

#include "supd/base/text.hpp"

namespace supctl {
namespace {

using namespace std::string_view_literals;

constexpr size_t shortest_node_bytes = 64;

// The reverse of `format_wall_time`.
std::optional<Duration> time_since_epoch(const std::string& text) {
    std::tm time{};
    const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S.", &time);
    if (rest == nullptr) return std::nullopt;
    const std::chrono::milliseconds fraction{
        parse_number<uint16_t>(std::string_view{rest}.substr(0, 3)).value_or(0)};
    return std::chrono::seconds{std::clamp<time_t>(::timegm(&time), 0, UINT32_MAX)} + fraction;
}

// Implements nlohmann's SAX interface. For a large tree, building a document would take longer than the rest
// of `status`.
class TreeReader {
public:
    Tree tree;

    bool null() { return true; }
    bool binary(nlohmann::json::binary_t&) { return true; }
    bool number_integer(int64_t) { return true; }
    bool number_unsigned(uint64_t value) { return number(static_cast<double>(value)); }
    bool number_float(double value, const std::string&) { return number(value); }

    bool boolean(bool value) {
        if (!is_in(Context::node)) return true;
        if (key_ == "stopped_by_hand"sv) node().stopped_by_hand = value;
        if (key_ == "added_by_hand"sv) node().added_by_hand = value;
        if (key_ == "optional"sv) node().optional = value;
        if (key_ == "crash_loop"sv) node().crash_loop = value;
        if (key_ == "extra"sv) node().extra = value;
        if (key_ == "outdated"sv) node().outdated = value;
        return true;
    }

    bool string(std::string& text) {
        if (is_in(Context::links)) node().links.push_back(text);
        if (is_in(Context::monitors)) node().monitors.push_back(text);
        if (!is_in(Context::node)) return true;
        if (key_ == "type"sv) node().is_supervisor = text == "supervisor"sv;
        if (key_ == "name"sv) node().name = text;
        if (key_ == "state"sv) node().state = text;
        if (key_ == "strategy"sv) node().strategy = text;
        if (key_ == "reason"sv) node().reason = text;
        if (key_ == "spawn_error"sv) node().spawn_error = text;
        if (key_ == "ended"sv) node().ended = time_since_epoch(text);
        if (key_ == "status_text"sv) node().status_text = text;
        if (key_ == "next_run"sv) node().next_run = time_since_epoch(text);
        if (key_ == "last_run"sv) node().last_run = time_since_epoch(text);
        if (key_ == "last_success"sv) node().last_success = time_since_epoch(text);
        if (key_ == "file"sv) node().file = text;
        if (key_ == "owner"sv) node().owner = text;
        if (key_ == "socket"sv) node().socket = text;
        if (key_ == "unreachable"sv) node().unreachable = text;
        return true;
    }

    bool key(std::string& text) {
        key_.swap(text);
        return true;
    }

    bool start_object(size_t) {
        if (!open_.empty() && !is_in(Context::children)) return enter(Context::ignored);
        const auto index = static_cast<uint32_t>(tree.size());
        Node& added = tree.emplace_back();
        if (!open_.empty()) {
            Frame& siblings = open_.back();
            added.parent = siblings.node;
            added.depth = tree[siblings.node].depth + 1;
            if (siblings.last_child != 0) tree[siblings.last_child].is_last = false;
            siblings.last_child = index;
        }
        open_.push_back({Context::node, index});
        return true;
    }

    bool start_array(size_t) {
        if (!is_in(Context::node)) return !open_.empty() && enter(Context::ignored);
        if (key_ == "children"sv) return enter(Context::children);
        if (key_ == "links"sv) return enter(Context::links);
        return enter(key_ == "monitors"sv ? Context::monitors : Context::ignored);
    }

    bool end_array() { return end_object(); }
    bool end_object() {
        if (is_in(Context::node) && node().depth > 0 && node().state == "running"sv && node().owner.empty())
            ++tree[node().parent].running_children;
        open_.pop_back();
        return true;
    }

    bool parse_error(size_t, const std::string&, const nlohmann::json::exception&) { return false; }

private:
    enum class Context : uint8_t { node, children, links, monitors, ignored };

    struct Frame {
        Context context;
        uint32_t node;
        uint32_t last_child = 0;
    };

    bool is_in(Context context) const { return !open_.empty() && open_.back().context == context; }
    Node& node() { return tree[open_.back().node]; }

    bool enter(Context context) {
        open_.push_back({context, open_.back().node});
        return true;
    }

    bool number(double value) {
        if (!is_in(Context::node)) return true;
        const auto whole = static_cast<uint32_t>(std::clamp<double>(value, 0, UINT32_MAX));
        const Duration duration{static_cast<int64_t>(std::clamp(value, 0.0, 9e9) * 1e9)};
        if (key_ == "pid"sv) node().pid = whole;
        if (key_ == "restarts"sv) node().restarts = whole;
        if (key_ == "intensity"sv) node().intensity = whole;
        if (key_ == "recent_restarts"sv) node().recent_restarts = whole;
        if (key_ == "failed_starts"sv) node().failed_starts = whole;
        if (key_ == "instances"sv) node().instances = whole;
        if (key_ == "uptime"sv) node().uptime = duration;
        if (key_ == "next_try"sv) node().next_try = duration;
        if (key_ == "period"sv) node().period = duration;
        return true;
    }

    std::vector<Frame> open_;
    std::string key_;
};

}  // namespace

Result<Tree> parse_tree(std::string_view status) {
    TreeReader reader;
    reader.tree.reserve(status.size() / shortest_node_bytes);
    if (!nlohmann::json::sax_parse(status, &reader) || reader.tree.empty()) {
        return failure("supd's answer to status is not a tree");
    }
    return std::move(reader.tree);
}

std::string state_in_words(const std::string& state) { return (state == "failed" ? "has " : "is ") + state; }

}  // namespace supctl
