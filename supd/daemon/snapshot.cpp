#include "snapshot.hpp"

#include <array>

// The names here are a stored format. A field may be added, with a default that suits older snapshots;
// any other change takes a new `snapshot_format`, and code that still loads the old ones.
namespace supd::snapshot {

constexpr uint32_t snapshot_format = 1;

namespace {

void file_settings(Archive& a, logs::FileSettings& settings) {
    a("max_size", settings.max_size);
    a("keep", settings.keep);
    a("create_mode", settings.create_mode);
    a("owner_only", settings.owner_only);
    a("is_verbatim_file", settings.verbatim);
}

}  // namespace

void fields(Archive& a, daemon::Settings& settings) {
    a("program", settings.program);
    a("file", settings.file);
    a("socket", settings.socket);
    a("place", settings.socket_hash);
    a("command", settings.command);
    a("only", settings.only);
    a("dev", settings.dev);
    a("detach_fd", settings.detach_fd);
    a("env_files", settings.env_files);
    a("soft_descriptor_limit", settings.original_limit.soft);
    a("hard_descriptor_limit", settings.original_limit.hard);
    a("had_terminal", settings.had_terminal);
    a("shells", settings.shells);
    a("linked_directory", settings.linked_directory);
    a("start_directory", settings.start_directory);
    a("branch", settings.name_prefix);
    a("log_format", settings.log_format);
}

void fields(Archive& a, daemon::SavedRun& run) {
    a("run", run.run);
    if (a.loading()) run.slot = 2 * run.run.node;  // release 1.0.0 did not save it
    a("slot", run.slot);
    a("output", run.output);
    a("error_output", run.error_output);
    a("stdin_fd", run.stdin_fd);
    a("mailbox_fd", run.messages_fd);
    a("vigil", run.monitor);
    a("env_file_digest", run.env_file_digest);
}

void fields(Archive& a, process::SavedFamily& family) {
    a("slot", family.slot);
    a("main", family.main);
    a("stage", family.stage);
    a("start_time", family.start_time);
}

void fields(Archive& a, logs::SavedTerminal& terminal) {
    a("number", terminal.number);
    a("modes", terminal.modes);
    a("discards_output", terminal.discards_output);
}

void fields(Archive& a, logs::SavedStream& stream) {
    a("fd", stream.fd);
    a("serial", stream.serial);
    a("name", stream.name);
    a("path", stream.path);
    a("pass_through", stream.pass_through);
    a("partial", stream.partial);
    file_settings(a, stream.settings);
    a("inode", stream.inode);
    a("is_stderr", stream.is_stderr);
    a("real_path", stream.real_path);
    a("terminal", stream.terminal);
    a("verbatim", stream.verbatim);
    a("echo", stream.echo);
}

void fields(Archive& a, logs::SavedFile& file) {
    a("fd", file.fd);
    a("path", file.path);
    file_settings(a, file.settings);
    a("unsent", file.unsent);
    a("real_path", file.real_path);
}

void fields(Archive& a, logs::SavedOutput& output) {
    a("name", output.name);
    a("time", output.time);
    a("lines", output.lines);
    a("is_of_earlier_run", output.is_of_earlier_run);
    a("is_stderr", output.is_stderr);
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

void fields(Archive& a, report::HistoryEntry& entry) {
    a("order", entry.order);
    a("time", entry.time);
    a("steady_time", entry.steady_time);
    a("note", entry.event);
}

void fields(Archive& a, report::Incident& incident) {
    a("kept", incident.kept);
    a("told", incident.total);
    a("culprit", incident.failed_child);
    a("culprit_output", incident.failed_child_output);
}

void fields(Archive& a, report::History& history) {
    a("stories", history.incidents);
    a("last_order", history.last_order);
    a("crashes", history.crashes);
    a("has_earlier", history.has_earlier);
    if (a.loading()) history.recount();
}

void fields(Archive& a, control::SavedClient& client) {
    a("id", client.id);
    a("fd", client.fd);
    a("input", client.input);
    a("output", client.output);
    a("busy", client.busy);
    a("missed", client.missed);
    a("has_used_ids", client.has_used_ids);
    a("requests", client.requests);
}

void fields(Archive& a, control::SavedServer& server) {
    a("fd", server.listener.fd);
    a("address", server.listener.address);
    a("device", server.listener.device);
    a("inode", server.listener.inode);
    a("read_group", server.listener.read_group);
    a("permissions", server.listener.permissions);
    a("clients", server.clients);
    a("last_id", server.last_id);
}

void fields(Archive& a, daemon::Snapshot& whole) {
    uint32_t format = a.loading() ? 0 : snapshot_format;
    a("format", format);
    if (format != snapshot_format) {
        return a.refuse(fmt::format("its format is {}, and supd {} reads format {}", format, SUPD_VERSION,
                                    snapshot_format));
    }
    a("release", whole.release);
    a("setting", whole.settings);
    a("tree", whole.tree);
    a("state", whole.state);
    a("runs", whole.runs);
    a("families", whole.families.families);
    a("cgroup", whole.families.cgroup);
    a("listen_sockets", whole.resources.sockets);
    a("stored_descriptors", whole.resources.stored);
    a("state_folders", whole.resources.directories.roots);
    a("scratch_disposals", whole.resources.directories.disposals);
    a("logs", whole.logs);
    a("history", whole.history);
    a("server", whole.requests.server);
    a("watchers", whole.requests.subscribers);
    a("attached", whole.requests.attached);
    a("followed_spawns", whole.requests.followed);
    a("unanswered", whole.requests.unanswered);
    a("upgrade_clients", whole.upgrade_clients);
    a("command_pid", whole.foreground.pid);
    if (a.loading()) whole.foreground.slot = 1;  // release 1.0.0 did not save it
    a("command_slot", whole.foreground.slot);
    a("helpers", whole.helpers);
    a("messages", whole.messages);
    a("needs_keeper", whole.needs_keeper);
    a("alerts", whole.alerts);

    // The engine of release 1.0.0 knew nothing of COMMAND.
    engine::Foreground& foreground = whole.state.foreground;
    if (foreground.state == engine::ForegroundState::none && !whole.settings.command.empty()) {
        foreground = {
            whole.foreground.pid != 0 ? engine::ForegroundState::running : engine::ForegroundState::waiting,
            whole.settings.command.front()};
    }
}

}  // namespace supd::snapshot

namespace supd::daemon {
namespace {

// The engine, the runs and the families must all know the same processes.
Result<> check_agreement(const Snapshot& snapshot) {
    const engine::State& state = snapshot.state;
    if (state.nodes.empty() || !snapshot.tree.root) return failure("it holds no tree");
    std::map<Slot, pid_t> unclaimed;
    for (const process::SavedFamily& family : snapshot.families.families)
        unclaimed[family.slot] = family.main;
    // `pid` is 0 where the engine does not know it.
    const auto claim = [&](Slot slot, pid_t pid) {
        const auto family = unclaimed.extract(slot);
        return family && slot < process::daemon_slot && family.mapped() > 1 &&
               (pid == 0 || family.mapped() == pid);
    };
    bool agrees = snapshot.foreground.pid == 0 || claim(snapshot.foreground.slot, snapshot.foreground.pid);
    std::set<engine::NodeId> with_run;
    for (const SavedRun& each : snapshot.runs) {
        const engine::Node* node = engine::node_of(state, each.run);
        if (node != nullptr ? !node->spec->worker : !state.unkillable.by_run.contains(each.run))
            return failure("a run belongs to no worker");
        agrees = claim(each.slot, node != nullptr ? node->pid : 0) && with_run.insert(each.run.node).second &&
                 agrees;
    }
    for (const SavedHelper& each : snapshot.helpers) agrees = claim(each.slot, 0) && agrees;
    for (engine::NodeId id = 0; id < state.nodes.size(); ++id) {
        const engine::Node& node = state.nodes[id];
        // An exit that waits for a stop command has left no run.
        if (is_down(node) || node.pid == 0 || with_run.contains(id) || state.stop_commands.contains(id))
            continue;
        return failure("{} has no run", node.name);
    }
    for (const auto& [key, queue] : snapshot.messages) {
        const spec::ChildPtr& to = queue.to.spec;
        if (!to || !to->worker || !queue.to.name.starts_with(to->name) || queue.messages.empty() ||
            (key.second == MessageChannel::on_down && to->worker->on_down.command.argv.empty()))
            return failure("a queue of messages is empty, or has no recipient");
    }
    if (!agrees || !unclaimed.empty()) return failure("its processes are not those of its workers");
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
    std::vector<int> all{snapshot.requests.server.listener.fd};
    const auto take = [&](const auto& holders) {
        for (const auto& holder : holders) all.push_back(holder.fd);
    };
    take(snapshot.requests.server.clients);
    take(snapshot.resources.sockets);
    take(snapshot.resources.stored);
    take(snapshot.logs.streams);
    take(snapshot.logs.files);
    for (const SavedRun& run : snapshot.runs) {
        all.insert(all.end(), {run.stdin_fd, run.messages_fd});
        if (run.monitor) all.insert(all.end(), {run.monitor->notify_fd, run.monitor->ready_fd});
    }
    std::erase_if(all, [](int fd) { return fd <= STDERR_FILENO; });
    return all;
}

}  // namespace supd::daemon
