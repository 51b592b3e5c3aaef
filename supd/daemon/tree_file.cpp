#include "tree_file.hpp"

#include <sys/stat.h>

#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/spec/diff.hpp"

namespace supd::daemon {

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

}  // namespace supd::daemon
