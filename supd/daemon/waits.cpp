#include "waits.hpp"

namespace supd::daemon {

std::string down_json(const report::Event& end) {
    return report::message_json(
        {.pid = end.pid, .name = end.name, .reason = end.reason, .summary = end.summary()});
}

void Waits::add(const StateSubscriber& wait) {
    waits_[wait.name].wanted[wait.client] = wait.state;
    names_[wait.client] = wait.name;
}

void Waits::add(const Subscriber& monitor) {
    monitors_[monitor.name].insert(monitor.client);
    names_[monitor.client] = monitor.name;
}

void Waits::wait(control::ClientId client, engine::NodeId id, engine::Status status) {
    const StateSubscriber wait{client, state_.nodes[id].name, status};
    if (!answer_if_over(wait, id)) add(wait);
}

bool Waits::answer_if_over(const StateSubscriber& wait, engine::NodeId id) {
    // An instance that is stopped leaves the tree at the same moment.
    const auto status = id == engine::no_node ? engine::Status::stopped : status_of(state_.nodes[id]);
    if (status == wait.state) {
        server_.reply(wait.client);
        return true;
    }
    const bool job_has_failed = wait.state == engine::Status::done && status == engine::Status::failed;
    if (id != engine::no_node && !job_has_failed) return false;
    server_.fail(wait.client, protocol::ErrorCode::failed,
                 job_has_failed
                     ? fmt::format("{} has failed: it {}", wait.name, describe(state_.nodes[id].exit))
                     : fmt::format("{} left the tree before it was {}", wait.name, name_of(wait.state)));
    return true;
}

// This runs after every event, so a child that is as it was costs no search, however many wait for it.
void Waits::state_changed() {
    for (auto each = waits_.begin(); each != waits_.end();) {
        const std::string& name = each->first;
        Awaited& awaited = each->second;
        const bool is_same_node = awaited.id != engine::no_node && state_.nodes[awaited.id].name == name;
        if (!is_same_node) awaited.id = engine::find(state_, name);
        const auto status =
            awaited.id == engine::no_node ? std::nullopt : std::optional{status_of(state_.nodes[awaited.id])};
        if (!status || status != std::exchange(awaited.status, status)) {
            std::erase_if(awaited.wanted, [&](const auto& wait) {
                const bool is_over = answer_if_over({wait.first, name, wait.second}, awaited.id);
                if (is_over) names_.erase(wait.first);
                return is_over;
            });
        }
        each = awaited.wanted.empty() ? waits_.erase(each) : std::next(each);
    }
}

// As in Erlang, a monitor on what is already down fires at once.
void Waits::monitor(control::ClientId client, engine::NodeId id) {
    const engine::Node& node = state_.nodes[id];
    if (!engine::is_down(node)) return add(Subscriber{client, node.name});
    server_.reply(client,
                  report::message_json(
                      {.name = node.name, .reason = describe(node.exit), .summary = summary_of(node.exit)}));
}

void Waits::child_ended(const report::Event& event) {
    const auto monitors = monitors_.extract(event.name);
    if (!monitors) return;
    const std::string down = down_json(event);
    for (const control::ClientId client : monitors.mapped()) {
        names_.erase(client);
        server_.reply(client, down);
    }
}

void Waits::remove(control::ClientId client) {
    const auto name = names_.extract(client);
    if (!name) return;
    if (const auto found = waits_.find(name.mapped()); found != waits_.end()) {
        found->second.wanted.erase(client);
        if (found->second.wanted.empty()) waits_.erase(found);
    }
    if (const auto found = monitors_.find(name.mapped()); found != monitors_.end()) {
        found->second.erase(client);
        if (found->second.empty()) monitors_.erase(found);
    }
}

void Waits::end_all() {
    for (const Subscriber& monitor : save_monitors()) {
        server_.fail(monitor.client, protocol::ErrorCode::failed,
                     fmt::format("supd ended before {} did", monitor.name));
    }
    for (const StateSubscriber& wait : save_waits()) {
        server_.fail(wait.client, protocol::ErrorCode::failed,
                     fmt::format("supd ended before {} was {}", wait.name, name_of(wait.state)));
    }
    waits_.clear();
    monitors_.clear();
    names_.clear();
}

std::vector<StateSubscriber> Waits::save_waits() const {
    std::vector<StateSubscriber> saved;
    for (const auto& [name, awaited] : waits_) {
        for (const auto& [client, status] : awaited.wanted) saved.push_back({client, name, status});
    }
    return saved;
}

std::vector<Subscriber> Waits::save_monitors() const {
    std::vector<Subscriber> saved;
    for (const auto& [name, clients] : monitors_) {
        for (const control::ClientId client : clients) saved.push_back({client, name});
    }
    return saved;
}

void Waits::restore(const std::vector<StateSubscriber>& waits, const std::vector<Subscriber>& monitors) {
    for (const StateSubscriber& wait : waits) add(wait);
    for (const Subscriber& monitor : monitors) add(monitor);
}

}  // namespace supd::daemon
