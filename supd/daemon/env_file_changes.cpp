#include "env_file_changes.hpp"

#include <sys/stat.h>

#include <set>

#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"
#include "supd/loop/loop.hpp"
#include "supd/process/exec_context.hpp"

namespace supd::daemon {
namespace {

std::string path_of(const EnvFileUse& use) {
    return spec::for_instance(use.spec->worker->exec_context.env_file, use.instance);
}

bool was_written_since(const std::string& path, std::chrono::system_clock::time_point time) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 &&
           1s * status.st_mtim.tv_sec + 1ns * status.st_mtim.tv_nsec > time.time_since_epoch();
}

}  // namespace

std::vector<EnvFileUse> env_file_uses(const engine::State& state,
                                      const std::map<engine::NodeId, uint64_t>& digests) {
    std::vector<EnvFileUse> uses;
    engine::walk(state, engine::root_node, [&](engine::NodeId id) {
        const engine::Node& node = state.nodes[id];
        if (node.pid == 0 || !is_up(node) || node.spec->worker->exec_context.env_file.empty()) return;
        const auto digest = digests.find(id);
        uses.push_back({node.name, node.spec, std::string{engine::instance_id(node)},
                        digest == digests.end() ? 0 : digest->second,
                        std::chrono::system_clock::now() - (loop::now() - node.since)});
    });
    return uses;
}

std::vector<EnvFileUse> outdated_among(std::vector<EnvFileUse> uses) {
    std::map<std::string, Result<std::vector<process::EnvVariable>>> files;
    std::vector<EnvFileUse> outdated;
    for (EnvFileUse& use : uses) {
        const auto [file, is_new] = files.try_emplace(path_of(use));
        auto& [path, variables] = *file;
        if (is_new) variables = process::read_env_file(path);
        if (!variables) {
            use.error = variables.error().message;
        } else if (use.digest == 0
                       ? !was_written_since(path, use.started)
                       : use.digest == process::digest_of(*variables, use.spec->worker->exec_context)) {
            continue;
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
    for (const EnvFileUse& use : outdated) names_by_file[{path_of(use), use.error}].push_back(use.name);
    std::vector<std::string> lines;
    for (const auto& [file, names] : names_by_file) {
        const auto& [path, error] = file;
        const std::string workers = list_in_words(names, "and", names.size());
        lines.push_back(
            error.empty()
                ? fmt::format("{} {} a restart, as the env_file {} has changed; use supctl restart", workers,
                              names.size() == 1 ? "needs" : "need", printable(path))
                : fmt::format("warning: the env_file of {} would fail the next start: {}", workers, error));
    }
    return lines;
}

}  // namespace supd::daemon
