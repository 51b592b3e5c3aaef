#include "env_file_changes.hpp"

#include <sys/stat.h>

#include <set>

#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"
#include "supd/loop/loop.hpp"
#include "supd/process/exec_context.hpp"

namespace supd::daemon {
namespace {

bool was_written_since(const std::string& path, std::chrono::system_clock::time_point time) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 &&
           1s * status.st_mtim.tv_sec + 1ns * status.st_mtim.tv_nsec > time.time_since_epoch();
}

// The digest does not say which file has changed, but their times usually do.
std::vector<std::string> files_in_words(const EnvFileUse& use, bool only_if_written) {
    std::vector<std::string> files;
    const auto add = [&](std::string_view kind, const std::string& pattern) {
        const std::string path = spec::for_instance(pattern, use.instance);
        if (!only_if_written || was_written_since(path, use.started))
            files.push_back(fmt::format("the {} {}", kind, printable(path)));
    };
    const spec::ExecContext& exec = use.spec->worker->exec_context;
    for (const spec::EnvFile& file : exec.env_file) add("env_file", file.path);
    for (const auto& [name, path] : exec.secrets) add("secret in", path);
    return files;
}

}  // namespace

std::vector<EnvFileUse> env_file_uses(const engine::State& state,
                                      const std::map<engine::NodeId, uint64_t>& digests) {
    std::vector<EnvFileUse> uses;
    engine::walk(state, engine::root_node, [&](engine::NodeId id) {
        const engine::Node& node = state.nodes[id];
        if (node.pid == 0 || !is_up(node) || !node.spec->worker->exec_context.has_variables_in_files())
            return;
        const auto digest = digests.find(id);
        uses.push_back({node.name, node.spec, std::string{engine::instance_id(node)},
                        digest == digests.end() ? 0 : digest->second,
                        std::chrono::system_clock::now() - (loop::now() - node.since)});
    });
    return uses;
}

std::vector<EnvFileUse> outdated_among(std::vector<EnvFileUse> uses) {
    std::map<std::pair<const spec::Worker*, std::string>, Result<uint64_t>> digests;
    std::vector<EnvFileUse> outdated;
    for (EnvFileUse& use : uses) {
        const auto [known, is_new] = digests.try_emplace({use.spec->worker.get(), use.instance});
        Result<uint64_t>& digest = known->second;
        if (is_new) digest = process::digest_of_files(use.spec->worker->exec_context, use.instance);
        if (digest && *digest == use.digest) continue;
        if (digest) {
            const std::vector<std::string> written = files_in_words(use, true);
            if (written.empty() && use.digest == 0) continue;
            use.files = list_in_words(written.empty() ? files_in_words(use, false) : written, "or");
        } else {
            use.error = digest.error().message;
        }
        outdated.push_back(std::move(use));
    }
    return outdated;
}

void drop_stopped_by(const std::vector<spec::Change>& changes, std::vector<EnvFileUse>& outdated) {
    using Kind = spec::Change::Kind;
    std::set<std::string_view> stopped;
    for (const spec::Change& change : changes) {
        if (change.kind == Kind::remove || change.kind == Kind::restart || change.kind == Kind::move)
            stopped.insert(change.name);
    }
    std::erase_if(outdated, [&](const EnvFileUse& use) { return stopped.contains(use.spec->name); });
}

std::vector<std::string> describe(const std::vector<EnvFileUse>& outdated) {
    std::map<std::pair<std::string, std::string>, std::vector<std::string>> names_by_file;
    for (const EnvFileUse& use : outdated) names_by_file[{use.files, use.error}].push_back(use.name);
    std::vector<std::string> lines;
    for (const auto& [file, names] : names_by_file) {
        const auto& [files, error] = file;
        const std::string workers = list_in_words(names, "and", names.size());
        lines.push_back(
            error.empty()
                ? fmt::format("{} {} a restart, as {} has changed; use supctl restart", workers,
                              names.size() == 1 ? "needs" : "need", files)
                : fmt::format("warning: the variables of {} would fail the next start: {}", workers, error));
    }
    return lines;
}

}  // namespace supd::daemon
