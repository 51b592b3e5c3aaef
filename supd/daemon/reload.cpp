#include "reload.hpp"

#include <sys/stat.h>

#include "supd/config/config.hpp"
#include "supd/report/json.hpp"
#include "supd/spec/diff.hpp"

namespace supd::daemon {

Result<Revision> read_revision(const std::string& file, const spec::Child& running_root,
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

    Revision revision{std::move(*loaded.tree)};
    const std::vector<spec::Change> changes = spec::diff(running_root, *revision.tree.root);
    for (const spec::Change& change : changes) revision.text.push_back(change.text);

    spec::Daemon& daemon = revision.tree.daemon;
    for (const std::string& line : spec::diff(running_daemon, daemon)) revision.text.push_back(line);
    daemon.state_dir = running_daemon.state_dir;
    daemon.cgroup = running_daemon.cgroup;
    if (revision.text.empty()) revision.text.emplace_back("nothing has changed");

    const std::string changes_json = report::json_array(changes, [](const spec::Change& change) {
        return fmt::format(R"({{"change":"{}","name":{}}})", name_of(change.kind), json_quote(change.name));
    });
    revision.json =
        fmt::format(R"({{"changes":{},"text":{}}})", changes_json, report::json_strings(revision.text));
    return revision;
}

}  // namespace supd::daemon
