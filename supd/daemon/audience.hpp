#pragma once

#include <string>
#include <vector>

#include "host.hpp"
#include "supd/control/server.hpp"
#include "supd/engine/query.hpp"
#include "supd/report/history.hpp"

namespace supd::daemon {

inline constexpr Duration progress_interval = 500ms;

struct Watcher {
    control::ClientId client = 0;
    std::string name;
};

struct StateWatcher {
    control::ClientId client = 0;
    std::string name;
    std::string state;
};

struct Watchers {
    std::vector<StateWatcher> states;
    std::vector<Watcher> ends;
    std::vector<Watcher> output;
    std::vector<Watcher> events;
};

// The clients that only watch: those of `wait`, `monitor`, `logs` and `events`.
class Audience {
public:
    Audience(Host& host, control::Server& server) : host_(host), server_(server) {}
    Audience(const Audience&) = delete;
    Audience& operator=(const Audience&) = delete;
    ~Audience() { host_.logs.follow(nullptr); }

    void wait(control::ClientId client, engine::NodeId id, const std::string& state);
    void monitor(control::ClientId client, engine::NodeId id);
    void logs(control::ClientId client, engine::NodeId id, size_t lines, bool follow);
    void events(control::ClientId client, const std::vector<report::Event>& past);

    void state_changed();
    void announce(report::WallTime time, const engine::Note& note);
    void forget(control::ClientId client);
    // As supd ends.
    void dismiss();

    const Watchers& save() const { return watchers_; }
    void restore(Watchers watchers);

private:
    bool is_output_of(std::string_view top, std::string_view name) const;
    void follow_output();

    Host& host_;
    control::Server& server_;
    Watchers watchers_;
};

}  // namespace supd::daemon
