#include "../../../supd/daemon/worker_resources.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <filesystem>
#include <future>

#include "../probes/support.hpp"
#include "supd/snapshot/archive.hpp"

namespace supd::daemon {
namespace {

namespace fs = std::filesystem;

struct ResourcesRig : probes::LoopRig {
    ResourcesRig() {
        REQUIRE(::mkdtemp(directory.data()) != nullptr);
        create();
    }
    ~ResourcesRig() {
        resources->finish();
        fs::remove_all(directory);
    }

    void create() {
        resources.emplace(*loop, process::DaemonId::for_socket("test"), directory + "/state", logs,
                          [this](const ResourceChange& change) { replay(change); });
    }

    // Each test checks, at each change, that the changes so far add up to `save`.
    void replay(ResourceChange change) {
        ResourceChange loaded;
        REQUIRE(snapshot::load(snapshot::save(change), loaded));
        const SavedResources before = replayed;
        daemon::apply(replayed, loaded);
        CHECK(replayed == resources->save());
        for (const SavedResources& saved : {before, replayed}) {
            for (const auto& each : saved.sockets) CHECK(::fcntl(each.fd, F_GETFD) >= 0);
            for (const auto& each : saved.stored) CHECK(::fcntl(each.fd, F_GETFD) >= 0);
        }
    }

    engine::Subject worker(const std::string& name, const std::string& socket,
                           const std::string& id = "") const {
        spec::Worker worker;
        worker.exec_context.scratch_state = id.empty();
        if (!socket.empty()) worker.exec_context.listen = {{spec::Listen::Kind::unix_socket, path(socket)}};
        auto child = std::make_shared<spec::Child>();
        child->name = name;
        child->worker = std::make_shared<spec::Worker>(worker);
        return {{}, id.empty() ? name : name + "@" + id, child};
    }

    void start(const engine::Subject& subject) {
        std::unique_ptr<probes::PendingOperation> pending;
        pending = resources->prepare(subject, std::nullopt, [&](const Result<>& prepared) {
            CHECK(prepared);
            process::Launch launch;
            CHECK(resources->pass_to(subject, launch));
            pending.reset();
        });
        run_until([&] { return !pending; });
    }

    void wait_for_pending_work() {
        bool is_done = false;
        resources->after_pending_work([&] { is_done = true; });
        run_until([&] { return is_done; });
    }

    std::string path(const std::string& name) const { return directory + "/" + name; }
    fs::path root() const { return resources->save().directories.roots.at(0); }

    static engine::State tree_of(const std::vector<engine::Subject>& workers) {
        engine::State state;
        state.nodes.push_back({std::make_shared<spec::Child>(), "root"});
        for (const engine::Subject& each : workers) state.nodes.push_back({each.spec, each.name});
        return state;
    }

    std::string directory = (fs::temp_directory_path() / "supd-test-XXXXXX").native();
    logs::Logs logs{*loop};
    SavedResources replayed;
    std::optional<WorkerResources> resources;
};

}  // namespace

TEST_CASE_FIXTURE(ResourcesRig, "the reported changes add up to the saved resources") {
    start(worker("b", "b.sock"));
    start(worker("a", "a.sock"));
    fs::remove(path("a.sock"));
    start(worker("a", "a.sock"));
    for (const char* name : {"b", "a", "b", "c", "a"}) {
        for (const char* fd_name : {"x", "y"}) {
            CHECK(resources->store.add(name, fd_name, UniqueFd{::eventfd(0, EFD_CLOEXEC)}, 9));
        }
    }
    CHECK(resources->store.add("a", "file", UniqueFd{::open(directory.c_str(), O_CLOEXEC)}, 9));
    resources->store.remove("b", "x");
    CHECK(replayed.sockets.size() == 2);
    CHECK(replayed.stored.size() == 9);
    resources->set_aside("a");
    resources->drop("a");
    CHECK(replayed.directories.disposals.at("a") == process::Disposal::drop);
    resources->close_unused_sockets(tree_of({worker("b", "b.sock")}));
    run_until([&] { return replayed.sockets.size() == 1 && replayed.directories.disposals.empty(); });
    resources->finish();
    CHECK(replayed == SavedResources{});
    CHECK(fs::is_empty(path("state")));
    CHECK(!fs::exists(path("b.sock")));
}

TEST_CASE_FIXTURE(ResourcesRig, "a start comes after the removal that was asked for before it") {
    start(worker("a", "a.sock"));
    fs::create_directory(root() / "a/old");
    resources->drop("a");
    resources->close_unused_sockets(tree_of({}));
    start(worker("a", "a.sock"));
    CHECK(fs::is_empty(root() / "a"));
    CHECK(fs::is_socket(path("a.sock")));
}

TEST_CASE_FIXTURE(ResourcesRig, "a cancelled preparation is not answered, and leaves nothing behind") {
    bool is_answered = false;
    resources->prepare(worker("a", "a.sock"), std::nullopt, [&](const Result<>&) { is_answered = true; });
    resources->drop("a");
    resources->close_unused_sockets(tree_of({}));
    run_until([&] { return !replayed.directories.roots.empty() && fs::is_empty(root()); });
    wait_for_pending_work();
    CHECK(!is_answered);
    CHECK(!fs::exists(path("a.sock")));
}

TEST_CASE_FIXTURE(ResourcesRig, "a new daemon finishes the removals and deletions that were cut off") {
    for (const char* name : {"dropped", "escalated", "removed-later"}) start(worker(name, ""));
    const fs::path state = root();
    fs::create_directories(state / "@trash-1-1/half/deleted");
    fs::create_directory(state / "escalated/poison");
    replayed.directories.disposals = {{"dropped", process::Disposal::drop},
                                      {"escalated", process::Disposal::set_aside}};
    create();
    resources->restore(replayed);
    start(worker("escalated", ""));
    CHECK(fs::is_empty(state / "escalated"));
    resources->drop("removed-later");
    run_until([&] { return std::distance(fs::directory_iterator{state}, {}) == 2; });
    CHECK(fs::exists(state / "@previous-escalated/poison"));
}

TEST_CASE_FIXTURE(ResourcesRig,
                  "in a large pool, an instance's own socket goes with it and a shared one stays") {
    const std::string own = std::string{"own-"} + spec::instance_placeholder + ".sock";
    std::vector<engine::Subject> workers;
    for (int id = 1; id <= 300; ++id) {
        workers.push_back(worker("web", id <= 2 ? own : "shared.sock", std::to_string(id)));
    }
    for (size_t index = 0; index < 3; ++index) start(workers[index]);
    engine::State state = tree_of(workers);
    resources->close_unused_sockets(state);
    for (const size_t id : {1U, 3U}) {
        resources->drop(std::exchange(state.nodes[id], {}).name);
        resources->close_unused_sockets(state);
    }
    run_until([&] { return replayed.sockets.size() == 2; });
    wait_for_pending_work();
    CHECK(!fs::exists(path("own-1.sock")));
    CHECK(fs::exists(path("own-2.sock")));
    CHECK(fs::exists(path("shared.sock")));
}

TEST_CASE_FIXTURE(probes::LoopRig,
                  "a step that hangs holds up its own queue, and one wait for pending work") {
    using Kind = loop::BlockingQueues::Kind;
    loop::BlockingQueues queues{*loop};
    std::promise<void> release;
    std::string order;
    const auto push = [&](const char* queue, char name, const std::shared_future<void>& awaited) {
        const auto work = [awaited] {
            if (awaited.valid()) awaited.wait();
            return Result<>{};
        };
        queues.push(
            queue, Kind::awaited, [work]() -> const auto& { return work; },
            [&, name](const Result<>&) { order += name; });
    };
    push("hung", 'a', release.get_future());
    push("hung", 'b', {});
    push("other", 'c', {});
    queues.after_awaited_steps([&] { order += '1'; });
    run_until([&] { return order.size() == 2; });
    queues.after_awaited_steps([&] { order += '2'; });
    CHECK(order == "c12");
    release.set_value();
    run_until([&] { return order.size() == 5; });
    CHECK(order == "c12ab");
}

}  // namespace supd::daemon
