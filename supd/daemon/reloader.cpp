#include "reloader.hpp"

#include <sys/stat.h>

#include "forked_parse.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/engine/query.hpp"
#include "supd/spec/diff.hpp"

namespace supd::daemon {
namespace {

// The tree file as it is now, and how it differs from the tree that runs.
struct ReloadedTree {
    spec::Tree tree;
    std::vector<std::string> text;
    std::string json;
    SUPD_FIELDS(tree, text, json);
};

Result<ReloadedTree> read_for_reload(const std::string& file, const spec::Child& running_root,
                                     const spec::Daemon& running_daemon) {
    if (file.empty()) return failure("this supd was started with no tree file, so it has none to reload");
    // An editor that is saving, or a full disk, leaves one; as a tree it would stop every worker.
    if (struct stat status{};
        ::stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0) {
        return failure(
            "{} is empty, so the tree runs on as it was; to remove every child, leave a comment in it",
            printable(file));
    }
    config::Loaded loaded = config::load(file);
    if (!loaded.tree) return failure("{}\nThe tree runs on as it was.", trim(loaded.report));

    ReloadedTree reloaded{std::move(*loaded.tree)};
    const std::vector<spec::Change> changes = spec::diff(running_root, *reloaded.tree.root);
    for (const spec::Change& change : changes) reloaded.text.push_back(change.text);

    spec::Daemon& daemon = reloaded.tree.daemon;
    for (const std::string& line : spec::diff(running_daemon, daemon)) reloaded.text.push_back(line);
    daemon.state_dir = running_daemon.state_dir;
    daemon.cgroup = running_daemon.cgroup;
    if (reloaded.text.empty()) reloaded.text.emplace_back("nothing has changed");

    JsonWriter json;
    json.begin_object().key("changes").begin_array();
    for (const spec::Change& change : changes)
        json.begin_object().field("change", change.kind).field("name", change.name).end_object();
    reloaded.json = json.end_array().field("text", reloaded.text).end_object().take();
    return reloaded;
}

}  // namespace

void Reloader::request(Request request) {
    // One read that has yet to begin serves any number of signals.
    if (request.by_signal && requests_.size() > 1 && requests_.back().by_signal) return;
    requests_.push_back(std::move(request));
    record_pending();
    if (!call_) read_file();
}

void Reloader::record_pending() {
    const auto first = std::ranges::find(requests_, false, &Request::dry_run);
    uses_.journal.record(first == requests_.end() ? record::ReloadPending{}
                                                  : record::ReloadPending{true, first->by_signal});
}

void Reloader::read_file() {
    const auto read = [this] {
        return read_for_reload(uses_.file, *uses_.state.nodes[engine::root_node].spec, uses_.tree.daemon);
    };
    call_ = std::make_unique<process::ForkedCall>(uses_.loop, "read the tree file", encoding(read),
                                                  std::bind_front(&Reloader::file_read, this));
}

void Reloader::file_read(const Result<std::string>& answer) {
    const Result<ReloadedTree> reloaded =
        is_shutting_down(uses_.state) ? failure("supd is shutting down") : decode<ReloadedTree>(answer);
    const Request request = std::move(requests_.front());
    requests_.pop_front();
    call_.reset();
    const engine::RequestId id =
        request.on_read(reloaded ? Result<std::string>{reloaded->json} : reloaded.error());
    if (reloaded && !request.dry_run) {
        uses_.tree = reloaded->tree;
        uses_.journal.record(record::TreeKeysChanged{uses_.tree.daemon, uses_.tree.defaults});
        uses_.tree_changed();
        uses_.post(
            engine::Command{id, engine::ReloadTree{uses_.tree.root, reloaded->text, request.by_signal}});
    }
    record_pending();
    requests_.empty() ? uses_.became_idle() : read_file();
}

void Reloader::fail_all(const Error& error) {
    call_.reset();
    for (const Request& request : std::exchange(requests_, {})) request.on_read(error);
}

}  // namespace supd::daemon
