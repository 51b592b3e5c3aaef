#include "attachments.hpp"

#include <sys/ioctl.h>

#include <algorithm>

#include "supd/base/json_writer.hpp"
#include "supd/engine/query.hpp"
#include "supd/protocol/hex.hpp"

namespace supd::daemon {
namespace {

constexpr size_t lines_for_attach = 100;

std::string output_item(std::string_view output) {
    return JsonWriter{}.begin_object().field("output", protocol::to_hex(output)).end_object().take();
}

// The kernel sends WINCH if the size differs from the last.
void set_terminal_size(int master, uint32_t rows, uint32_t columns) {
    const winsize size{.ws_row = static_cast<uint16_t>(rows), .ws_col = static_cast<uint16_t>(columns)};
    if (rows > 0 && columns > 0) ::ioctl(master, TIOCSWINSZ, &size);
}

}  // namespace

Result<logs::StreamId> Attachments::terminal_of(engine::NodeId id) {
    const engine::Node& node = state_.nodes[id];
    if (node.spec->is_supervisor_process())
        return failure("{0} is a supervisor process; name one of its workers, as {0}/NAME", node.name);
    if (!node.spec->worker)
        return failure(
            "{} is a {}, which supctl status lists", node.name,
            node.spec->is_pool() ? "pool; name one of its instances" : "supervisor; name one of its workers");
    const logs::StreamId stream = workers_.output_of(run_of(state_, id));
    if (logs_.terminal_master(stream) >= 0 && !is_down(node)) return stream;
    if (node.spec->worker->exec_context.tty)
        return failure("{} {}, and has no terminal until its program runs", node.name, status_in_words(node));
    return failure("{0} has no terminal; set tty = true for it and reload, or watch it with supctl logs -f",
                   node.name);
}

void Attachments::attach(control::ClientId client, engine::NodeId id, const request::Attach& request) {
    const Result<logs::StreamId> stream = terminal_of(id);
    if (!stream) return server_.fail(client, protocol::ErrorCode::failed, stream.error().message);
    server_.item(client, output_item(logs_.redraw_terminal(*stream, request.name, lines_for_attach)));
    attached_.push_back({client, state_.nodes[id].name, run_of(state_, id)});
    follow(attached_.back().run);
    set_terminal_size(logs_.terminal_master(*stream), request.rows, request.columns);
}

void Attachments::type(control::ClientId client, engine::NodeId id, const request::TerminalInput& request) {
    const Result<logs::StreamId> stream = terminal_of(id);
    if (!stream) return server_.fail(client, protocol::ErrorCode::failed, stream.error().message);
    const int master = logs_.terminal_master(*stream);
    set_terminal_size(master, request.rows, request.columns);
    const std::string keys = protocol::from_hex(request.keys).value_or("");
    const ssize_t taken = std::max<ssize_t>(::write(master, keys.data(), keys.size()), 0);
    server_.reply(client, JsonWriter{}.begin_object().field("taken", taken).end_object().text());
}

// Call it whenever the clients of a run have changed.
void Attachments::follow(engine::Run run) {
    const bool has_client = std::ranges::count(attached_, run, &Attachment::run) > 0;
    logs::Logs::TerminalFollower follower;
    if (has_client) follower = [this, run](std::string_view output) { send(run, output); };
    logs_.follow_terminal(workers_.output_of(run), std::move(follower));
    workers_.pause_checks(run, has_client);
}

void Attachments::send(engine::Run run, std::string_view output) {
    const std::string item = output_item(output);
    for (const Attachment& each : attached_) {
        if (each.run == run) server_.item(each.client, item);
    }
}

void Attachments::publish(const report::Event& event) {
    if (event.kind != report::EventKind::ended) return;
    for (const Attachment& each : std::vector{attached_}) {
        if (each.name != event.name) continue;
        JsonWriter json;
        report::write_reason(json.begin_object(), event.reason, event.summary());
        server_.reply(each.client, json.end_object().text());
        remove(each.client);
    }
}

void Attachments::remove(control::ClientId client) {
    const auto found = std::ranges::find(attached_, client, &Attachment::client);
    if (found == attached_.end()) return;
    const engine::Run run = found->run;
    attached_.erase(found);
    follow(run);
}

void Attachments::end_all() {
    while (!attached_.empty()) {
        server_.fail(attached_.back().client, protocol::ErrorCode::failed, "supd is exiting");
        remove(attached_.back().client);
    }
}

void Attachments::restore(std::vector<Attachment> attached) {
    attached_ = std::move(attached);
    for (const Attachment& each : attached_) follow(each.run);
}

}  // namespace supd::daemon
