#include "snapshot.hpp"

#include <array>

#include "supd/snapshot/engine.hpp"

// The names here are a stored format. A field may be added, with a default that suits older snapshots;
// any other change takes a new `snapshot_format`, and code that still loads the old ones.
namespace supd::snapshot {

constexpr uint32_t snapshot_format = 1;

void fields(Archive& a, daemon::Setting& setting) {
    a("program", setting.program);
    a("file", setting.file);
    a("socket", setting.socket);
    a("place", setting.socket_hash);
    a("command", setting.command);
    a("soft_descriptor_limit", setting.original_limit.soft);
    a("hard_descriptor_limit", setting.original_limit.hard);
    a("had_terminal", setting.had_terminal);
    a("branch", setting.branch);
    a("log_format", setting.log_format);
}

void fields(Archive& a, daemon::SavedVigil& vigil) {
    a("notify_fd", vigil.notify_fd);
    a("ready_fd", vigil.ready_fd);
    a("uid", vigil.uid);
    a("watchdog", vigil.watchdog);
    a("status_text", vigil.status_text);
    a("says_it_stops", vigil.says_it_stops);
}

void fields(Archive& a, daemon::SavedRun& run) {
    a("run", run.run);
    a("output", run.output);
    a("error_output", run.error_output);
    a("stdin_fd", run.stdin_fd);
    a("mailbox_fd", run.mailbox_fd);
    a("vigil", run.vigil);
}

void fields(Archive& a, process::FamilyStage& stage) {
    a.one_of(stage, {"vacant", "running", "doomed", "bereaved", "sweeping", "killing"});
}

void fields(Archive& a, process::SavedFamily& family) {
    a("slot", family.slot);
    a("main", family.main);
    auto stage = static_cast<process::FamilyStage>(family.stage);
    a("stage", stage);
    family.stage = static_cast<uint8_t>(stage);
}

void fields(Archive& a, process::SavedSocket& socket) {
    a("key", socket.key);
    a("fd", socket.fd);
    a("inode", socket.inode);
}

void fields(Archive& a, process::SavedDescriptor& stored) {
    a("worker", stored.worker);
    a("name", stored.name);
    a("fd", stored.fd);
    a("polled", stored.polled);
}

void fields(Archive& a, logs::SavedStream& stream) {
    a("fd", stream.fd);
    a("serial", stream.serial);
    a("name", stream.name);
    a("path", stream.path);
    a("pass_through", stream.pass_through);
    a("partial", stream.partial);
}

void fields(Archive& a, logs::SavedFile& file) {
    a("fd", file.fd);
    a("path", file.path);
    a("max_size", file.max_size);
    a("keep", file.keep);
    a("unsent", file.unsent);
}

void fields(Archive& a, logs::SavedOutput& output) {
    a("name", output.name);
    a("time", output.time);
    a("lines", output.lines);
}

void fields(Archive& a, logs::Saved& logs) {
    a("streams", logs.streams);
    a("files", logs.files);
    a("recent", logs.recent);
    a("unsent_stdout", logs.unsent_stdout);
    a("unsent_stderr", logs.unsent_stderr);
    a("last_serial", logs.last_serial);
    a("lines_lost", logs.lines_lost);
}

void fields(Archive& a, report::Event& event) {
    a("order", event.order);
    a("time", event.time);
    a("note", event.note);
}

void fields(Archive& a, report::Incident& incident) {
    a("kept", incident.kept);
    a("told", incident.told);
    a("culprit", incident.failed_child);
    a("culprit_output", incident.failed_child_output);
}

void fields(Archive& a, report::History& history) {
    a("stories", history.incidents);
    a("last_order", history.last_order);
    history.events = 0;
    for (const auto& [cause, incident] : history.incidents) history.events += incident.kept.size();
}

void fields(Archive& a, control::SavedClient& client) {
    a("id", client.id);
    a("fd", client.fd);
    a("input", client.input);
    a("output", client.output);
    a("busy", client.busy);
    a("missed", client.missed);
}

void fields(Archive& a, control::SavedServer& server) {
    a("fd", server.listener.fd);
    a("address", server.listener.address);
    a("device", server.listener.device);
    a("inode", server.listener.inode);
    a("clients", server.clients);
    a("last_id", server.last_id);
}

void fields(Archive& a, daemon::Watcher& watcher) {
    a("client", watcher.client);
    a("name", watcher.name);
}

void fields(Archive& a, daemon::StateWatcher& watcher) {
    a("client", watcher.client);
    a("name", watcher.name);
    a("state", watcher.state);
}

void fields(Archive& a, daemon::Watchers& watchers) {
    a("states", watchers.states);
    a("ends", watchers.ends);
    a("output", watchers.output);
    a("events", watchers.events);
}

void fields(Archive& a, daemon::Snapshot& whole) {
    uint32_t format = a.loading() ? 0 : snapshot_format;
    a("format", format);
    if (format != snapshot_format) {
        return a.refuse(fmt::format("its format is {}, and supd {} reads format {}", format, SUPD_VERSION,
                                    snapshot_format));
    }
    a("release", whole.release);
    a("setting", whole.setting);
    a("tree", whole.tree);
    a("state", whole.state);
    a("runs", whole.runs);
    a("families", whole.families.families);
    a("cgroup", whole.families.cgroup);
    a("listen_sockets", whole.keepsakes.sockets);
    a("stored_descriptors", whole.keepsakes.stored);
    a("state_folders", whole.keepsakes.directories.roots);
    a("logs", whole.logs);
    a("history", whole.history);
    a("server", whole.server);
    a("watchers", whole.watchers);
    a("upgrade_clients", whole.upgrade_clients);
    a("command_pid", whole.command_pid);
}

}  // namespace supd::snapshot

namespace supd::daemon {
namespace {

// The engine, the runs and the families must all know the same processes.
Result<> check_agreement(const Snapshot& snapshot) {
    const engine::State& state = snapshot.state;
    if (state.nodes.empty() || !snapshot.tree.root) return failure("it holds no tree");
    std::map<Slot, pid_t> expected;
    if (snapshot.command_pid != 0) expected[command_slot] = snapshot.command_pid;
    for (const SavedRun& each : snapshot.runs) {
        const engine::Node* node = engine::node_of(state, each.run);
        if (node == nullptr || !node->spec->worker) return failure("a run belongs to no worker");
        expected[worker_slot(each.run.node)] = node->pid;
    }
    for (engine::NodeId id = 0; id < state.nodes.size(); ++id) {
        const engine::Node& node = state.nodes[id];
        if (node.phase == engine::Phase::down || !node.spec->worker) continue;
        if (!expected.contains(worker_slot(id))) return failure("{} has no run", node.name);
    }
    std::map<Slot, pid_t> found;
    for (const process::SavedFamily& family : snapshot.families.families) found[family.slot] = family.main;
    if (found != expected) return failure("its processes are not those of its workers");
    return {};
}

}  // namespace

std::string write_snapshot(Snapshot snapshot) { return snapshot::save(snapshot); }

Result<Snapshot> parse_snapshot(std::string_view text) {
    Snapshot snapshot;
    Result<> loaded = snapshot::load(text, snapshot);
    if (loaded) loaded = check_agreement(snapshot);
    if (!loaded) return failure("cannot load the snapshot: {}", loaded.error().message);
    return snapshot;
}

Result<Snapshot> read_snapshot(int fd) {
    std::string text;
    std::array<char, 4096> part;
    ssize_t count = 0;
    while ((count = ::read(fd, part.data(), part.size())) > 0)
        text.append(part.data(), static_cast<size_t>(count));
    if (count < 0) return errno_error("cannot read the snapshot");
    return parse_snapshot(text);
}

std::vector<int> descriptors_of(const Snapshot& snapshot) {
    std::vector<int> all{snapshot.server.listener.fd};
    const auto take = [&](const auto& holders) {
        for (const auto& holder : holders) all.push_back(holder.fd);
    };
    take(snapshot.server.clients);
    take(snapshot.keepsakes.sockets);
    take(snapshot.keepsakes.stored);
    take(snapshot.logs.streams);
    take(snapshot.logs.files);
    for (const SavedRun& run : snapshot.runs) {
        all.insert(all.end(), {run.stdin_fd, run.mailbox_fd});
        if (run.vigil) all.insert(all.end(), {run.vigil->notify_fd, run.vigil->ready_fd});
    }
    std::erase_if(all, [](int fd) { return fd <= STDERR_FILENO; });
    return all;
}

}  // namespace supd::daemon
