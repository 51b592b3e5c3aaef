#include "worker_resources.hpp"

#include <algorithm>

#include "supd/engine/query.hpp"
#include "supd/process/notify_directory.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::daemon {
namespace {

bool has_path(const spec::Listen& listen) { return listen.kind == spec::Listen::Kind::unix_socket; }

}  // namespace

// The steps of one `prepare`. It ends with the last of them, or with the first that fails.
class WorkerResources::Preparation final : public probes::PendingOperation {
public:
    using Done = std::function<void(Result<>)>;

    Preparation(WorkerResources& resources, Done done)
        : resources_(resources), queues_(resources.queues_), done_(std::make_shared<Done>(std::move(done))) {}

    ~Preparation() override {
        const auto queues = queues_.lock();
        if (!queues) return;
        for (const loop::BlockingQueues::Ticket& ticket : tickets) queues->cancel(ticket);
    }

    Done step_done() {
        return [this, weak_done = std::weak_ptr{done_}](Result<> result) {
            if (weak_done.expired() || resources_.is_finishing_) return;
            if (result && ++steps_done_ < tickets.size()) return;
            const Done done = std::move(*std::exchange(done_, nullptr));
            done(std::move(result));
        };
    }

    std::vector<loop::BlockingQueues::Ticket> tickets;

private:
    WorkerResources& resources_;
    std::weak_ptr<loop::BlockingQueues> queues_;
    std::shared_ptr<Done> done_;
    size_t steps_done_ = 0;
};

WorkerResources::WorkerResources(loop::Loop& loop, process::DaemonId daemon_id, std::string state_dir,
                                 logs::Logs& logs, std::function<void(const ResourceChange&)> on_change)
    : store(loop, on_change),
      logs_(logs),
      daemon_id_(daemon_id),
      queues_(std::make_shared<loop::BlockingQueues>(loop)),
      sockets_(*queues_, on_change),
      directories_(
          *queues_, {daemon_id, std::move(state_dir), [] { return protocol::runtime_directory(); }},
          std::move(on_change), [this](const std::string& worker, const std::string& path) {
              logs_.log(fmt::format("{} will start with no saved state; its last is in {}", worker, path));
          }) {}

void WorkerResources::open_sockets(const engine::State& state, const std::set<engine::NodeId>& left_out) {
    for (engine::NodeId id = 0; id < state.nodes.size(); ++id) {
        const engine::Node& node = state.nodes[id];
        if (!node.spec || !node.spec->worker || !node.spec->autostart || left_out.contains(id)) continue;
        const spec::ExecContext& exec_context = node.spec->worker->exec_context;
        const std::string_view instance = engine::instance_id(node);
        // An earlier step may yet make its directory. If not, the worker's own start reports the error.
        for (const spec::Listen& listen : exec_context.listen) {
            const std::string key = process::ListenSockets::key_of(listen, instance);
            if (has_path(listen)) {
                sockets_.open_path(key, exec_context, instance, [](const Result<>&) {});
            } else {
                std::ignore = sockets_.open_port(key);
            }
        }
    }
    queues_->wait_until(loop::now() + 1s);
}

void WorkerResources::close_unused_sockets(const engine::State& state) {
    if (sockets_.is_empty()) {
        socket_users_ = {};
    } else if (const auto unused = socket_users_.take_unused(state)) {
        for (const std::string& key : *unused) sockets_.close(key);
    } else {
        sockets_.close_all_except(socket_users_.scan(state));
    }
}

bool WorkerResources::needs_preparation(const spec::Worker& worker) {
    return worker.exec_context.scratch_state || std::ranges::any_of(worker.exec_context.listen, has_path);
}

std::unique_ptr<probes::PendingOperation> WorkerResources::prepare(
    const engine::Subject& subject, const std::optional<process::Identity>& identity,
    std::function<void(Result<>)> done) {
    const spec::ExecContext& exec_context = subject.worker().exec_context;
    auto preparation = std::make_unique<Preparation>(*this, std::move(done));
    auto& tickets = preparation->tickets;
    socket_users_.add(subject.name, *subject.spec, subject.instance());
    for (const spec::Listen& listen : exec_context.listen) {
        if (!has_path(listen)) continue;
        const std::string key = process::ListenSockets::key_of(listen, subject.instance());
        tickets.push_back(
            sockets_.open_path(key, exec_context, subject.instance(), preparation->step_done()));
    }
    if (exec_context.scratch_state) {
        tickets.push_back(directories_.acquire(subject.name, identity, preparation->step_done()));
    }
    if (tickets.empty()) {
        const auto no_work = [] { return [] { return Result<>{}; }; };
        tickets.push_back(
            queues_->push("no work", loop::BlockingQueues::Kind::request, no_work, preparation->step_done()));
    }
    return preparation;
}

std::unique_ptr<probes::PendingOperation> WorkerResources::prepare_scratch_directory(
    const std::string& worker, const std::optional<process::Identity>& identity,
    std::function<void(Result<>)> done) {
    auto preparation = std::make_unique<Preparation>(*this, std::move(done));
    preparation->tickets.push_back(directories_.acquire(worker, identity, preparation->step_done()));
    return preparation;
}

Result<> WorkerResources::pass_to(const engine::Subject& subject, process::Launch& launch) {
    const spec::ExecContext& exec_context = subject.worker().exec_context;
    socket_users_.add(subject.name, *subject.spec, subject.instance());
    auto passed = sockets_.acquire(exec_context, subject.instance(), subject.name);
    if (!passed) return passed.error();
    if (exec_context.fd_store == 0) store.drop(subject.name);  // a reload may have taken the key away
    store.drop_hung_up(subject.name);
    std::ranges::copy(store.of(subject.name), std::back_inserter(*passed));
    process::pass_descriptors(launch, *passed);
    return pass_scratch_directory(subject, launch);
}

Result<> WorkerResources::pass_scratch_directory(const engine::Subject& subject,
                                                 process::Launch& launch) const {
    if (!subject.worker().exec_context.scratch_state) return {};
    const Result<std::string> directory = directories_.path_of(subject.name);
    if (!directory) return directory.error();
    launch.set_env("SUPD_STATE_DIR", *directory);
    if (auto& writable = launch.confinement.writable; writable && !launch.ruleset)
        writable->push_back({*directory, true});
    return {};
}

loop::BlockingCall WorkerResources::bind_notify_socket(loop::Loop& loop, engine::Run run,
                                                       const std::optional<process::Identity>& identity,
                                                       std::function<void(UniqueFd)> done) {
    may_have_notify_directory_ = true;
    return loop::BlockingCall::start(
        loop,
        [id = daemon_id_, run, identity] { return process::bind_notify_socket(id, run.serial, identity); },
        [done = std::move(done)](Result<UniqueFd>&& socket) {
            done(socket ? std::move(*socket) : UniqueFd{});
        });
}

void WorkerResources::set_aside(const std::string& worker) {
    store.drop(worker);
    directories_.dispose(worker, process::Disposal::set_aside);
}

void WorkerResources::drop(const std::string& worker) {
    store.drop(worker);
    socket_users_.remove(worker);
    directories_.dispose(worker, process::Disposal::drop);
}

void WorkerResources::finish() {
    is_finishing_ = true;
    store.drop_all();
    sockets_.close_all_except({});
    directories_.remove_all();
    if (may_have_notify_directory_) {
        const auto work = [id = daemon_id_] {
            process::remove_notify_directories(id);
            return Result<>{};
        };
        queues_->push(
            "notify directory", loop::BlockingQueues::Kind::request, [work] { return work; },
            [](const Result<>&) {});
    }
    const Time deadline = loop::now() + 60s;
    for (uint64_t removed = directories_.entries_removed();
         !queues_->wait_until(std::min(deadline, loop::now() + 2s));) {
        const uint64_t removed_before = std::exchange(removed, directories_.entries_removed());
        if (removed != removed_before && loop::now() < deadline) continue;
        return logs_.log(
            "some socket files or scratch directories may be left behind: their file system is too slow, or "
            "does not answer");
    }
}

SavedResources WorkerResources::save() const { return {sockets_.save(), store.save(), directories_.save()}; }

void WorkerResources::restore(const SavedResources& saved) {
    may_have_notify_directory_ = true;
    sockets_.restore(saved.sockets);
    store.restore(saved.stored);
    directories_.restore(saved.directories);
}

}  // namespace supd::daemon
