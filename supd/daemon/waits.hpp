#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "supd/control/server.hpp"
#include "supd/engine/query.hpp"
#include "supd/report/event.hpp"

namespace supd::daemon {

// The result of `monitor` for an `ended` event.
std::string down_json(const report::Event& end);

struct Subscriber {
    control::ClientId client = 0;
    std::string name;
    SUPD_FIELDS(client, name);
};

struct StateSubscriber {
    control::ClientId client = 0;
    std::string name;
    engine::Status state = engine::Status::running;
    SUPD_FIELDS(client, name, state);
};

// The requests `wait` and `monitor`. One connection can have tens of thousands, so they are indexed by child.
class Waits {
public:
    Waits(const engine::State& state, control::Server& server) : state_(state), server_(server) {}

    void wait(control::ClientId client, engine::NodeId id, engine::Status status);
    void monitor(control::ClientId client, engine::NodeId id);

    void state_changed();
    void child_ended(const report::Event& event);
    void remove(control::ClientId client);
    // As supd exits.
    void end_all();

    std::vector<StateSubscriber> save_waits() const;
    std::vector<Subscriber> save_monitors() const;
    void restore(const std::vector<StateSubscriber>& waits, const std::vector<Subscriber>& monitors);

private:
    // The waits for one child, and how the child was when they were last checked.
    struct Awaited {
        std::map<control::ClientId, engine::Status> wanted;
        engine::NodeId id = engine::no_node;
        std::optional<engine::Status> status;
    };

    bool answer_if_over(const StateSubscriber& wait, engine::NodeId id);
    void add(const StateSubscriber& wait);
    void add(const Subscriber& monitor);

    const engine::State& state_;
    control::Server& server_;
    std::map<std::string, Awaited> waits_;
    std::map<std::string, std::set<control::ClientId>> monitors_;
    std::map<control::ClientId, std::string> names_;
};

}  // namespace supd::daemon
