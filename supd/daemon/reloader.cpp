#include "reloader.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/daemon/forked_parse.hpp"
#include "supd/engine/query.hpp"
#include "supd/protocol/socket_paths.hpp"
#include "supd/spec/diff.hpp"
#include "trial_start.hpp"

namespace supd::daemon {
namespace {

// A hung env_file holds up only its worker's start, never a reload.
constexpr Duration longest_wait_for_env_files = 2s;
constexpr Duration longest_wait_for_check = 10s;

// The tree file as it is now, and how it differs from the tree that runs.
struct ReloadedTree {
    spec::Tree tree;
    std::vector<std::string> text;
    std::string json;
    bool is_same = false;
    std::vector<std::string> warnings;  // for the log, when no client gets them in `json`
    std::vector<std::string> replaced;  // see engine::ReloadTree
    SUPD_FIELDS(tree, text, json, is_same, warnings, replaced);
};

// The files of a tree that is broken are watched too, since an edit of one may mend it.
struct ReloadAnswer {
    std::optional<ReloadedTree> reloaded;
    std::string error;
    config::InputFiles inputs;
    SUPD_FIELDS(reloaded, error, inputs);
};

// In a process of its own, since it looks at the workers' file systems, and later reloads wait for this one.
std::string warnings_of(const Settings& settings, bool in_container) {
    const auto deadline = std::chrono::steady_clock::now() + longest_wait_for_check;
    const Result<std::string> report = process::ForkedCall::run(
        "check the workers' programs and files",
        [&] {
            return config::load(settings.file, check_options(in_container, Pipes::refused, settings.mode()))
                .report;
        },
        [&] { return std::chrono::steady_clock::now() > deadline; });
    return report ? *report : "warning: " + report.error().message;
}

// The different specs that the instances have, in each pool that has an outdated one.
std::vector<spec::ChildPtr> specs_in_outdated_pools(const engine::State& state) {
    std::vector<spec::ChildPtr> specs;
    engine::walk(state, engine::root_node, [&](engine::NodeId pool) {
        const std::vector<engine::NodeId>& instances = children_of(state, pool);
        if (std::ranges::none_of(instances, [&](engine::NodeId id) { return is_outdated(state, id); }))
            return;
        for (const engine::NodeId id : instances) {
            if (std::ranges::count(specs, state.nodes[id].spec) == 0) specs.push_back(state.nodes[id].spec);
        }
    });
    return specs;
}

// An editor that is given a symbolic link changes the file at its other end.
config::InputFiles with_targets_of_links(const std::string& file, config::InputFiles inputs) {
    inputs.paths.push_back(file);
    for (const std::string& path : std::vector{inputs.paths}) {
        if (struct stat status{}; ::lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode))
            inputs.paths.push_back(protocol::real_path(path));
    }
    return inputs;
}

// After an edit the log has named the file, so the restarts need no reasons, which `.env` would repeat for
// each.
std::vector<std::string> changes_in_words(const std::vector<spec::Change>& changes, bool by_edit) {
    std::vector<std::string> text;
    std::vector<std::string> restarted;
    for (const spec::Change& change : changes) {
        const bool is_listed = by_edit && change.kind == spec::Change::Kind::restart;
        is_listed ? restarted.push_back(change.name) : text.push_back(change.text);
    }
    if (!restarted.empty()) text.push_back("restart " + list_in_words(restarted));
    return text;
}

Result<config::Loaded> load_again(const Settings& settings, config::InputFiles& inputs) {
    const std::string& file = settings.file;
    if (file.empty()) return failure("this supd was started with no tree file, so it has none to reload");
    // An editor that is saving, or a full disk, leaves one; as a tree it would stop every worker.
    if (struct stat status{};
        ::stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0) {
        return failure(
            "{} is empty, so the tree runs on as it was; to remove every child, leave a comment in it",
            printable(file));
    }
    // This is a process of its own. If it cannot go back there, only a translation's relative paths can
    // differ.
    if (!settings.start_directory.empty()) std::ignore = ::chdir(settings.start_directory.c_str());
    config::Loaded loaded = config::load(file, {.mode = settings.mode()});
    if (settings.dev) inputs = with_targets_of_links(file, std::move(loaded.inputs));
    if (!loaded.tree) return failure("{}\nThe tree runs on as it was.", trim(loaded.report));
    return loaded;
}

Result<ReloadedTree> read_selection(const Settings& settings, const engine::State& state, spec::Tree running,
                                    const spec::Selection& selection, config::InputFiles& inputs) {
    // A drop needs no file, so it works while the file is broken.
    const Result<config::Loaded> file =
        selection.drops ? config::Loaded{spec::empty_tree()} : load_again(settings, inputs);
    if (!file) return file.error();
    // What a reload under way is about to do is not undone.
    const spec::ChildPtr& root = state.next_root ? state.next_root : state.nodes[engine::root_node].spec;
    const Result<spec::Merged> merged = spec::merge_children(*root, *file->tree->root, selection.names);
    if (!merged) return merged.error();
    running.root = merged->root;
    ReloadedTree reloaded{std::move(running)};
    JsonWriter json;
    json.begin_object().key("changes").begin_array();
    for (const auto& [kind, name] : merged->changes) {
        json.begin_object().field("change", kind).field("name", name).end_object();
        using enum spec::ChildChangeKind;
        reloaded.text.push_back((kind == added ? "add " : kind == removed ? "remove " : "replace ") + name);
        if (kind != added) reloaded.replaced.push_back(name);
    }
    if (reloaded.text.empty()) reloaded.text.emplace_back("nothing has changed");
    reloaded.json = json.end_array().field("text", reloaded.text).end_object().take();
    return reloaded;
}

Result<ReloadedTree> read_for_reload(const Settings& settings, const engine::State& state,
                                     const spec::Daemon& running_daemon,
                                     Result<std::vector<EnvFileUse>> outdated,
                                     const Reloader::Request& request, bool in_container,
                                     config::InputFiles& inputs) {
    Result<config::Loaded> file = load_again(settings, inputs);
    if (!file) return file.error();
    config::Loaded& loaded = *file;

    const spec::Child& running_root = *state.nodes[engine::root_node].spec;
    if (request.rolling) {
        if (const Result<> rollable = spec::check_rollable(running_root, *loaded.tree->root); !rollable)
            return rollable.error();
    }
    ReloadedTree reloaded{std::move(*loaded.tree)};
    const std::vector<spec::Change> changes =
        spec::diff(running_root, *reloaded.tree.root, specs_in_outdated_pools(state));
    reloaded.text = changes_in_words(changes, request.by_edit);

    spec::Daemon& daemon = reloaded.tree.daemon;
    for (const std::string& line : spec::diff(running_daemon, daemon)) reloaded.text.push_back(line);
    daemon.state_dir = running_daemon.state_dir;
    daemon.cgroup = running_daemon.cgroup;
    reloaded.is_same = reloaded.text.empty();
    std::vector<std::string> needs_restart;
    if (outdated) {
        drop_stopped_by(changes, *outdated);
        std::ranges::move(describe(*outdated), std::back_inserter(reloaded.text));
        for (const EnvFileUse& use : *outdated) {
            if (use.error.empty()) needs_restart.push_back(use.name);
        }
    } else {
        reloaded.text.push_back("warning: cannot tell whether an env_file has changed: " +
                                outdated.error().message);
    }
    if (reloaded.text.empty()) reloaded.text.emplace_back("nothing has changed");
    if (const std::string report = request.dry_run ? warnings_of(settings, in_container) : "";
        !report.empty()) {
        for (const std::string_view line : split(trim(report), '\n')) reloaded.text.emplace_back(line);
    }
    std::vector<std::string> reply = reloaded.text;
    if (!request.dry_run) {
        const bool has_client = !request.by_edit && !request.by_signal && !request.restarts;
        std::ranges::move(loaded.translation_warnings,
                          std::back_inserter(has_client ? reply : reloaded.warnings));
    }

    JsonWriter json;
    json.begin_object().key("changes").begin_array();
    for (const spec::Change& change : changes)
        json.begin_object().field("change", change.kind).field("name", change.name).end_object();
    reloaded.json =
        json.end_array().field("needs_restart", needs_restart).field("text", reply).end_object().take();
    return reloaded;
}

}  // namespace

Reloader::Reloader(Dependencies uses)
    : uses_(std::move(uses)), env_files_timer_(uses_.loop, [this] {
          read_file(failure("no answer within {}; is its file system hung?",
                            format_duration(longest_wait_for_env_files)));
      }) {}

void Reloader::request(Request request) {
    // One read that has yet to begin serves any number of signals.
    if (request.by_signal && requests_.size() > 1 && requests_.back().by_signal) {
        requests_.back().restarts |= request.restarts;
        return uses_.journal.record(pending());
    }
    requests_.push_back(std::move(request));
    uses_.journal.record(pending());
    if (!call_ && !env_files_call_) read_env_files();
}

void Reloader::follow_edits() {
    if (watch_) return;
    watch_.emplace(uses_.loop, std::bind_front(&Reloader::reload_for_edit, this),
                   [this](const std::string& message) {
                       uses_.logs.log("warning: an edit of the tree file may go unseen: " + message);
                   });
    reload_for_edit("");
}

// With no `files` it is not known that any has changed.
void Reloader::reload_for_edit(const std::string& files) {
    if (is_shutting_down(uses_.state)) return;
    if (!files.empty()) uses_.logs.log(files + " changed");
    const auto on_read = [this](const Result<std::string>& result) {
        if (!result && !is_shutting_down(uses_.state))
            uses_.logs.log("cannot reload:\n" + result.error().message, {logs::Level::error});
        return uses_.state.last_request + 1;
    };
    request({.on_read = on_read, .by_edit = true, .skips_same_tree = files.empty()});
}

record::ReloadPending Reloader::pending() const {
    record::ReloadPending pending;
    for (const Request& request : requests_) {
        if (request.dry_run) continue;
        if (request.selection) {
            pending.selections.push_back(*request.selection);
            continue;
        }
        if (!std::exchange(pending.is_pending, true)) pending.by_signal = request.by_signal;
        pending.rolling |= request.rolling;
        pending.restarts |= request.restarts;
    }
    return pending;
}

void Reloader::read_env_files() {
    std::vector<EnvFileUse> uses = env_file_uses(uses_.state, uses_.env_file_digests());
    if (uses.empty()) return read_file(uses);
    const auto compare = [uses = std::move(uses)] {
        return Result<std::vector<EnvFileUse>>{outdated_among(uses)};
    };
    env_files_call_ =
        loop::BlockingCall::start(uses_.loop, compare, std::bind_front(&Reloader::read_file, this));
    env_files_timer_.start(longest_wait_for_env_files);
}

void Reloader::read_file(const Result<std::vector<EnvFileUse>>& outdated) {
    env_files_call_ = {};
    env_files_timer_.stop();
    const bool in_container = ::getpid() == 1 || ::getppid() == 1;
    const auto read = [&]() -> Result<ReloadAnswer> {
        ReloadAnswer answer;
        const std::optional<spec::Selection>& selection = requests_.front().selection;
        Result<ReloadedTree> reloaded =
            selection ? read_selection(uses_.settings, uses_.state, uses_.tree, *selection, answer.inputs)
                      : read_for_reload(uses_.settings, uses_.state, uses_.tree.daemon, outdated,
                                        requests_.front(), in_container, answer.inputs);
        if (reloaded) {
            answer.reloaded = std::move(*reloaded);
        } else {
            answer.error = reloaded.error().message;
        }
        return answer;
    };
    read_began_ = loop::now();
    call_ = std::make_unique<process::ForkedCall>(uses_.loop, "read the tree file", encoding(read),
                                                  std::bind_front(&Reloader::file_read, this));
}

void Reloader::file_read(const Result<std::string>& bytes) {
    Result<ReloadAnswer> answer =
        is_shutting_down(uses_.state) ? failure("supd is shutting down") : decode<ReloadAnswer>(bytes);
    if (watch_ && !requests_.front().dry_run && !requests_.front().selection) {
        watch_->follow(uses_.settings.file, answer ? answer->inputs : config::InputFiles{},
                       !answer || !answer->reloaded, read_began_);
    }
    Result<ReloadedTree> reloaded = answer ? Error{answer->error} : answer.error();
    if (answer && answer->reloaded) reloaded = std::move(*answer->reloaded);
    const Request request = std::move(requests_.front());
    requests_.pop_front();
    call_.reset();
    const engine::RequestId id =
        request.on_read(reloaded ? Result<std::string>{reloaded->json} : reloaded.error());
    if (reloaded && !request.dry_run && !(request.skips_same_tree && reloaded->is_same)) {
        for (const std::string& warning : reloaded->warnings) uses_.logs.log(warning, {logs::Level::warning});
        uses_.tree = reloaded->tree;
        uses_.journal.record(
            record::TreeKeysChanged{uses_.tree.daemon, uses_.tree.defaults, uses_.tree.default_keys});
        uses_.tree_changed();
        uses_.post(engine::Command{
            id, engine::ReloadTree{uses_.tree.root, reloaded->text, request.by_signal, request.rolling,
                                   request.by_edit, reloaded->replaced, request.restarts}});
    }
    uses_.journal.record(pending());
    requests_.empty() ? uses_.became_idle() : read_env_files();
}

void Reloader::fail_all(const Error& error) {
    env_files_call_ = {};
    env_files_timer_.stop();
    call_.reset();
    for (const Request& request : std::exchange(requests_, {})) request.on_read(error);
}

}  // namespace supd::daemon
