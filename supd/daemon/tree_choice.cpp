#include "tree_choice.hpp"

#include <unistd.h>

#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::daemon {

Result<std::string> tree_file(const Invocation& invocation) {
    if (!invocation.file.empty()) return invocation.file;
    const auto exists = [](std::string_view path) { return ::access(std::string{path}.c_str(), F_OK) == 0; };
    const auto* const in_project = std::ranges::find_if(protocol::project_files, exists);
    const bool is_in_project = in_project != protocol::project_files.end();
    if (invocation.dev) {
        if (is_in_project) return std::string{*in_project};
        return failure(
            "there is no supd.toml, Procfile.dev or Procfile here. Name a file, or write a Procfile with a "
            "line "
            "for each program:\n\n    web: python3 -m http.server $PORT\n\nSee also supd --help.");
    }
    for (const char* usual : {"supd.toml", "/etc/supd/supd.toml"}) {
        if (exists(usual)) return std::string{usual};
    }
    if (is_in_project) {
        return failure(
            "there is no ./supd.toml or /etc/supd/supd.toml. To run ./{0}, use `supd {0}` or `supd --dev`",
            *in_project);
    }
    return failure(
        "there is no ./supd.toml or /etc/supd/supd.toml. Name a tree file, or write one; the smallest is\n\n"
        "    [worker.app]\n    command = \"sleep 1000\"\n\nSee also supd --help.");
}

Result<> check_only(const Invocation& invocation, const engine::State& state) {
    for (const std::string& name : invocation.only) {
        if (engine::find(state, name) != engine::no_node) continue;
        std::vector<std::string> names;
        engine::walk(state, engine::root_node, [&](engine::NodeId id) {
            if (id != engine::root_node) names.push_back(state.nodes[id].name);
        });
        const std::string hint = did_you_mean(name, names);
        return failure(R"(--only cannot start "{}"{})", printable(name),
                       hint.empty() && !names.empty() ? "; choose among " + list_in_words(names) : hint);
    }
    return {};
}

}  // namespace supd::daemon
