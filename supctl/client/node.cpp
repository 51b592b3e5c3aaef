#include "supctl/client/node.hpp"

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <utility>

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
    explicit TreeReader(const NodeVisitor& visit) : visit_(visit) {}

    bool null() {
        if (is_in(Context::brief_worker)) next_item();
        return true;
    }
    bool binary(nlohmann::json::binary_t&) { return true; }
    bool number_integer(int64_t) { return true; }
    bool number_float(double value, const std::string&) { return number(value); }

    bool number_unsigned(uint64_t value) {
        if (!is_in(Context::brief_worker)) return number(static_cast<double>(value));
        const auto whole = static_cast<uint32_t>(std::min<uint64_t>(value, UINT32_MAX));
        const Item item = next_item();
        if (item == Item::pid) node().pid = whole;
        if (item == Item::restarts) node().restarts = whole;
        if (item == Item::uptime) node().uptime = std::chrono::seconds{whole};
        return true;
    }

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
        if (is_in(Context::brief_worker) && next_item() == Item::name) node().name = text;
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
        if (is_in(Context::brief_worker)) return begin_other_fields();
        return expects_node() ? begin_node(Context::node) : enter(Context::ignored);
    }

    bool start_array(size_t) {
        if (expects_node()) return begin_node(Context::brief_worker);
        if (!is_in(Context::node)) return enter(Context::ignored);
        if (key_ == "children"sv) return enter(Context::children);
        if (key_ == "links"sv) return enter(Context::links);
        return enter(key_ == "monitors"sv ? Context::monitors : Context::ignored);
    }

    bool end_array() {
        if (is_in(Context::brief_worker) && node().name.empty()) return false;
        if (const size_t depth = open_.back().depth + 1; is_in(Context::children)) {
            pass_on_latest(depth, true);
            path_.resize(depth);
        }
        return end_object();
    }

    bool end_object() {
        open_.pop_back();
        if (open_.empty()) pass_on_latest(0, true);
        return true;
    }

    bool parse_error(size_t, const std::string&, const nlohmann::json::exception&) { return false; }

    bool has_read_any() const { return nodes_ > 0; }

private:
    enum class Context : uint8_t { node, brief_worker, children, links, monitors, ignored };
    enum class Item : uint8_t { name, pid, restarts, uptime };  // of a brief worker

    struct Frame {
        Context context;
        size_t depth;                  // of the node that it belongs to
        uint8_t items = 0;             // of a brief worker, so far
        bool is_latest_brief = false;  // of children
    };

    bool is_in(Context context) const { return !open_.empty() && open_.back().context == context; }
    bool expects_node() const { return open_.empty() || is_in(Context::children); }
    Node& node() { return path_[open_.back().depth]; }
    Item next_item() { return static_cast<Item>(open_.back().items++); }

    bool enter(Context context) {
        open_.push_back({context, open_.back().depth});
        return true;
    }

    bool begin_node(Context context) {
        const size_t depth = open_.empty() ? 0 : open_.back().depth + 1;
        if (depth > UINT16_MAX) return false;
        pass_on_latest(depth, false);
        const bool is_brief = context == Context::brief_worker;
        const bool follows_brief = depth > 0 && std::exchange(open_.back().is_latest_brief, is_brief);
        if (!is_brief || !follows_brief) {
            path_.resize(depth);
            path_.emplace_back().state = is_brief ? "running"sv : ""sv;
        }
        // A brief worker keeps the other fields of the one before it.
        Node& added = path_.back();
        added.name.clear();
        added.pid = 0;
        added.uptime.reset();
        added.index = nodes_++;
        added.depth = static_cast<uint16_t>(depth);
        if (depth > 0) added.parent = path_[depth - 1].index;
        open_.push_back({context, depth});
        return true;
    }

    bool begin_other_fields() {
        Node& worker = node();
        worker = {.name = std::move(worker.name),
                  .state = "running",
                  .uptime = worker.uptime,
                  .restarts = worker.restarts,
                  .pid = worker.pid,
                  .index = worker.index,
                  .parent = worker.parent,
                  .depth = worker.depth};
        return enter(Context::node);
    }

    // A node is held until it is known whether a sibling follows it.
    void pass_on_latest(size_t depth, bool is_last) {
        if (path_.size() <= depth) return;
        Node& latest = path_.back();
        latest.is_last = is_last;
        if (depth > 0 && latest.state == "running"sv && latest.owner.empty())
            ++path_[depth - 1].running_children;
        visit_(latest);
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

    const NodeVisitor& visit_;
    std::vector<Node> path_;  // the latest node at each depth
    uint32_t nodes_ = 0;
    std::vector<Frame> open_;
    std::string key_;
};

}  // namespace

Result<> read_nodes(std::string_view status, const NodeVisitor& visit) {
    TreeReader reader{visit};
    if (nlohmann::json::sax_parse(status, &reader) && reader.has_read_any()) return {};
    return failure("supd's answer to status is not a tree");
}

Result<Tree> parse_tree(std::string_view status) {
    Tree tree;
    tree.reserve(status.size() / shortest_node_bytes);
    const Result<> read = read_nodes(status, [&](const Node& node) {
        if (node.index >= tree.size()) tree.resize(node.index + size_t{1});
        tree[node.index] = node;
    });
    if (!read) return read.error();
    return tree;
}

std::string state_in_words(const std::string& state) { return (state == "failed" ? "has " : "is ") + state; }

}  // namespace supctl
