#include "daemon.hpp"

#include "memory.hpp"
#include "reload.hpp"
#include "supd/base/memory.hpp"
#include "supd/base/text.hpp"
#include "supd/process/leftovers.hpp"

namespace supd::daemon {

Daemon::Daemon(loop::Loop& loop, char** argv, Setting setting, spec::Tree tree, engine::Engine engine)
    : loop_(loop),
      argv_(argv),
      setting_(std::move(setting)),
      tree_(std::move(tree)),
      engine_(std::move(engine)),
      processes_(setting_.daemon_id(), setting_.original_limit),
      logs_(loop, {.name_prefix = setting_.branch}),
      errands_(loop, processes_, [this] { next_turn_.schedule(); }),
      host_{loop,
            logs_,
            processes_,
            errands_,
            setting_,
            tree_,
            engine_.state(),
            [this](const engine::Event& event) { post(event); },
            [this] { desk_.is_open() && desk_.server().free_descriptor(); }},
      keepsakes_(host_),
      // A replacement is spawned before supd so much as looks for other exits.
      workers_(host_, keepsakes_, [this] { is_behind_ ? void() : carry_out(); }),
      command_(loop, processes_, [this] { command_ended(); }),
      desk_(
          host_, workers_, history_,
          {.reload = [this](engine::RequestId request, bool dry_run) { return reload(request, dry_run, ""); },
           .shutdown = [this](engine::RequestId request,
                              bool force) { shut_down({.request = request, .force = force}); },
           .upgrade = [this](control::ClientId client, bool progress) { upgrade(client, progress); }}),
      superior_(loop),
      next_turn_(loop, [this] { carry_out(); }),
      tick_(loop, [this] { post(engine::Tick{}); }),
      last_resort_(loop, [this] { loop_.stop(); }) {}

Result<> Daemon::open_parts() {
    processes_.spawner.reserve_descriptors();
    configure_logs();
    return processes_.listen(loop_, [this](const process::ReceivedSignal& received) { on_signal(received); });
}

void Daemon::configure_logs() {
    logs_.configure(setting_.log_format.value_or(tree_.daemon.log_format), tree_.daemon.log_overflow);
}

Result<> Daemon::boot(std::optional<control::Listener> listener, const std::vector<std::string>& remarks) {
    if (Result<> opened = open_parts(); !opened) return opened;
    if (Result<> divided = processes_.families.use_cgroups(tree_.daemon.cgroup); !divided) return divided;
    if (Result<> opened = listener ? desk_.open(std::move(*listener)) : Result<>{}; !opened) return opened;
    for (const std::string& remark : remarks) logs_.log(remark);
    keepsakes_.open_sockets();
    post(engine::Boot{});
    return {};
}

// The workers run on whatever fails here, so only the loss of signals is worth ending for.
Result<> Daemon::resume(Snapshot snapshot) {
    if (Result<> opened = open_parts(); !opened) return opened;
    const auto tell_of = [this](const Result<>& step) {
        if (!step) logs_.log("after the upgrade: " + step.error().message);
    };
    tell_of(logs_.restore(snapshot.logs));
    processes_.restore(snapshot.families);
    keepsakes_.restore(snapshot.keepsakes);
    for (const SavedRun& run : snapshot.runs) tell_of(workers_.restore(run));
    command_.adopt(snapshot.command_pid);
    history_ = std::move(snapshot.history);
    tell_of(desk_.adopt(std::move(snapshot.server), std::move(snapshot.watchers)));

    logs_.log(fmt::format("upgraded from {} to {}, with every worker still running", snapshot.release,
                          SUPD_VERSION));
    for (const control::ClientId client : snapshot.upgrade_clients) {
        if (desk_.is_open()) desk_.server().reply(client, R"({"release":")" SUPD_VERSION R"("})");
    }
    wants_trim_ = true;
    post(engine::Tick{});
    processes_.reap();
    return {};
}

void Daemon::upgrade(control::ClientId client, bool wants_progress) {
    if (!upgrade_) {
        upgrade_.emplace(host_, desk_.server(), argv_,
                         Upgrade::Subject{.is_quiet = [this] { return is_quiet(); },
                                          .snapshot = [this] { return snapshot(); }});
    }
    upgrade_->request(client, wants_progress);
}

bool Daemon::is_quiet() const {
    return actions_.empty() && engine::is_quiet(engine_.state()) && errands_.has_only_questions() &&
           !command_.is_being_ended();
}

Snapshot Daemon::snapshot() {
    wants_trim_ = true;
    return {.release = SUPD_VERSION,
            .setting = setting_,
            .tree = tree_,
            .state = engine_.state(),
            .runs = workers_.save(),
            .families = processes_.save(),
            .keepsakes = keepsakes_.save(),
            .logs = logs_.save(),
            .history = history_,
            .server = desk_.server().save(),
            .watchers = desk_.audience().save(),
            .command_pid = command_.pid()};
}

Result<std::string> Daemon::reload(engine::RequestId request, bool dry_run, const std::string& story) {
    if (engine_.state().shutting_down) return failure("supd is shutting down");
    wants_trim_ = true;
    next_turn_.schedule();
    auto revision = if_memory_allows("read the tree file", [&] {
        return read_revision(setting_.file, *engine_.state().nodes[engine::root_node].spec, tree_.daemon);
    });
    if (!revision) return revision.error();
    if (dry_run) return revision->json;
    tree_ = std::move(revision->tree);
    configure_logs();
    post(engine::Command{.request = request,
                         .verb = engine::Command::Verb::reload,
                         .child = tree_.root,
                         .story = fmt::format("{} to reload: {}", story.empty() ? "told by hand" : story,
                                              list_in_words(revision->text))});
    return revision->json;
}

int Daemon::run() {
    wait_for_memory_when_short();
    loop_.run();
    while (!actions_.empty()) carry_out();
    if (upgrade_) upgrade_->fail("it is shutting down");
    process::end_namespace();
    say_last_words();
    logs_.finish();
    if (desk_.is_open()) desk_.close();
    return exit_status();
}

}  // namespace supd::daemon
