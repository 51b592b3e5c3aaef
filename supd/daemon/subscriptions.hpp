#pragma once

#include <set>
#include <string>
#include <vector>

#include "supd/control/server.hpp"
#include "supd/engine/query.hpp"
#include "supd/logs/logs.hpp"
#include "supd/report/history.hpp"
#include "supd/request/request.hpp"
#include "waits.hpp"

namespace supd::daemon {

using NameSet = std::set<std::string, std::less<>>;

struct OutputSubscriber {
    control::ClientId client = 0;
    std::string name;  // release 1.0.0 has only this; it is one of the `names`
    bool wants_unfinished = false;
    NameSet names;
    bool wants_events = false;
    SUPD_FIELDS(client, name, wants_unfinished, names, wants_events);
};

struct EventSubscriber {
    control::ClientId client = 0;
    NameSet names;     // empty for all
    std::string name;  // release 1.0.0 saves this, and always leaves it empty
    SUPD_FIELDS(client, names, name);
};

struct Subscribers {
    std::vector<StateSubscriber> states;   // `wait`
    std::vector<Subscriber> ends;          // `monitor`
    std::vector<OutputSubscriber> output;  // `logs --follow`
    std::vector<EventSubscriber> events;
    SUPD_FIELDS(states, ends, output, events);
};

// The clients that only watch: those of `wait`, `monitor`, `logs` and `events`.
class Subscriptions {
public:
    Subscriptions(const engine::State& state, logs::Logs& logs, control::Server& server)
        : state_(state), logs_(logs), server_(server), waits_(state, server) {}
    Subscriptions(const Subscriptions&) = delete;
    Subscriptions& operator=(const Subscriptions&) = delete;
    ~Subscriptions() {
        logs_.follow(nullptr);
        logs_.follow_notices(nullptr);
    }

    Waits& waits() { return waits_; }
    void logs(control::ClientId client, const std::vector<engine::NodeId>& ids, const request::Logs& request,
              const report::History& history);
    void events(control::ClientId client, const request::Events& request, const report::History& history);

    bool wants_routine_events() const { return !subscribers_.events.empty(); }
    void publish(report::WallTime time, const report::Event& event, uint64_t sequence);
    void remove(control::ClientId client);
    // As supd exits.
    void end_all();

    Subscribers save() const;
    void restore(Subscribers subscribers);

private:
    bool is_within(const NameSet& tops, std::string_view name) const;
    bool is_within(const NameSet& tops, const report::Event& event) const;
    void follow_output();

    const engine::State& state_;
    logs::Logs& logs_;
    control::Server& server_;
    Waits waits_;
    Subscribers subscribers_;  // `waits_` has those of `wait` and `monitor`
};

}  // namespace supd::daemon
