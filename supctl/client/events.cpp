#include "supctl/client/events.hpp"

#include <algorithm>

#include "merged_streams.hpp"
#include "supctl/client/json.hpp"

namespace supctl {
namespace {

constexpr Duration process_lookup_timeout = 1s;

class NamedEvents {
public:
    NamedEvents(Daemon top, const StreamHandlers& handlers)
        : top_(std::move(top)), merged_(watching(handlers)) {}

    Result<std::string> run(const std::vector<std::string>& addresses, uint32_t recent) {
        std::map<std::string, std::pair<Daemon, request::Names>> by_socket;
        std::map<std::string, Node> processes;  // by socket
        for (const std::string& address : addresses) {
            const auto child = top_.resolve(address);
            if (!child) return child.error();
            auto& [daemon, names] = by_socket[child->daemon.socket];
            daemon = child->daemon;
            names.push_back(child->name);
            // A child that has left the tree has no status, but may have events.
            const Result<Tree> below = daemon.tree(child->name);
            for (const Node& node : below ? *below : Tree{}) {
                is_process_[template_of(node.name)] = !node.file.empty();
                if (!node.socket.empty()) processes.emplace(node.socket, node);
            }
        }
        for (const auto& [socket, node] : processes) {
            if (follow(node, recent, "")) by_socket.erase(socket);  // it sends all its events
        }
        for (const auto& [socket, each] : by_socket) {
            const Result<> added = merged_.add(each.first, request::Events{recent, each.second}, {});
            if (!added) return added.error();
        }
        const Duration wait = merged_.size() > 1 && recent > 0 ? time_for_past_items : Duration{};
        return merged_.run({recent, began_, from_now(wait)}, top_.deadline);
    }

private:
    struct Process {
        uint32_t followed_pid = 0;
        std::string last_start;
    };

    // The instances of a pool are all supervisor processes, or none is.
    static std::string template_of(const std::string& name) {
        const size_t last_part = name.rfind('/') + 1;
        return name.substr(0, name.find('@', last_part));
    }

    StreamHandlers watching(StreamHandlers handlers) {
        handlers.item = [this, pass_on = handlers.item](const std::string& item) {
            pass_on(item);
            follow_new_process(Json{item});
        };
        return handlers;
    }

    // One that stops or crashes does not end the command, as the supd above tells of that.
    bool follow(const Node& node, uint32_t recent, const std::string& since) {
        if (!merged_.add(top_.nested_daemon(node), request::Events{recent}, {true, since})) return false;
        processes_[node.name].followed_pid = node.pid;
        return true;
    }

    // A supervisor process is asked once it is ready, for all that has happened since its start.
    void follow_new_process(const Json& event) {
        const std::string kind = event["event"].text();
        const std::string name = event["name"].text();
        const std::string time = event["time"].text();
        if (time < began_) return;
        // The next run may be followed already, if this line is late.
        if (const auto process = processes_.find(name);
            kind == "ended" && process != processes_.end() &&
            event["pid"].text() == std::to_string(process->second.followed_pid))
            processes_.erase(process);
        if (kind != "starting" && kind != "ready") return;
        const auto known = is_process_.find(template_of(name));
        if (known != is_process_.end() && !known->second) return;

        const auto child = top_.with_timeout(process_lookup_timeout).resolve(name);
        const Result<Tree> nodes = child ? child->daemon.local_tree(child->name) : child.error();
        if (!nodes) return;
        const Node& node = nodes->front();
        is_process_[template_of(name)] = !node.file.empty();
        if (node.file.empty()) return;
        Process& process = processes_[name];
        if (kind == "starting") process.last_start = time;
        const bool is_this_run = event["pid"].text() == std::to_string(node.pid);
        if (kind == "ready" && is_this_run && !node.socket.empty() && process.followed_pid != node.pid)
            follow(node, UINT32_MAX, std::max(process.last_start, began_));
    }

    Daemon top_;
    std::string began_ = format_wall_time(std::chrono::system_clock::now());
    MergedStreams merged_;
    std::map<std::string, bool> is_process_;  // by `template_of`
    std::map<std::string, Process> processes_;
};

}  // namespace

Result<std::string> ask_for_events(const Daemon& top, const std::vector<std::string>& addresses,
                                   uint32_t recent, const StreamHandlers& handlers) {
    if (addresses.empty()) return top.ask({request::Events{recent}}, handlers);
    return NamedEvents{top, handlers}.run(addresses, recent);
}

}  // namespace supctl
