#pragma once

#include <vector>

#include "supd/control/server.hpp"
#include "supd/report/event.hpp"
#include "workers.hpp"

namespace supd::daemon {

struct Attachment {
    control::ClientId client = 0;
    std::string name;
    engine::Run run;
    SUPD_FIELDS(client, name, run);
};

// The clients of `attach`. supd keeps the only descriptor of a worker's terminal, so a client that is slow or
// lost holds up nothing.
class Attachments {
public:
    Attachments(const engine::State& state, logs::Logs& logs, Workers& workers, control::Server& server)
        : state_(state), logs_(logs), workers_(workers), server_(server) {}
    Attachments(const Attachments&) = delete;
    Attachments& operator=(const Attachments&) = delete;

    void attach(control::ClientId client, engine::NodeId id, const request::Attach& request);
    void type(control::ClientId client, engine::NodeId id, const request::TerminalInput& request);

    void publish(const report::Event& event);
    void remove(control::ClientId client);
    // As supd exits.
    void end_all();

    const std::vector<Attachment>& save() const { return attached_; }
    void restore(std::vector<Attachment> attached);

private:
    Result<logs::StreamId> terminal_of(engine::NodeId id);
    void follow(engine::Run run);
    void send(engine::Run run, std::string_view output);

    const engine::State& state_;
    logs::Logs& logs_;
    Workers& workers_;
    control::Server& server_;
    std::vector<Attachment> attached_;
};

}  // namespace supd::daemon
