#include "supd/spec/worker.hpp"

#include <algorithm>

namespace supd::spec {
namespace {

constexpr std::string_view env_reference_opening = "\xff${env:";

}  // namespace

std::string env_reference(std::string_view name) {
    return std::string{env_reference_opening}.append(name).append("}");
}

bool has_env_reference(std::string_view text) {
    return text.find(env_reference_opening) != std::string_view::npos;
}

std::string replace_env_references(std::string_view text,
                                   const std::function<std::string(const std::string&)>& replacement) {
    std::string replaced;
    for (;;) {
        const size_t start = text.find(env_reference_opening);
        const size_t end = text.find('}', start);
        if (end == std::string_view::npos) return replaced.append(text);
        const size_t name = start + env_reference_opening.size();
        replaced.append(text.substr(0, start))
            .append(replacement(std::string{text.substr(name, end - name)}));
        text.remove_prefix(end + 1);
    }
}

bool Command::has_env_references() const { return std::ranges::any_of(argv, has_env_reference); }

std::string for_instance(std::string_view text, std::string_view id) {
    std::string filled;
    for (size_t at = 0; (at = text.find(instance_placeholder)) != std::string_view::npos;) {
        filled.append(text.substr(0, at)).append(id);
        text.remove_prefix(at + 1);
    }
    return filled.append(text);
}

std::vector<std::string> arguments_of(const Command& command, std::string_view id,
                                      const std::vector<std::string>& appended) {
    std::vector<std::string> argv;
    argv.reserve(command.argv.size() + appended.size());
    for (const std::string& word : command.argv) argv.push_back(for_instance(word, id));
    if (command.through_shell && !appended.empty()) argv.at(2) += R"( "$@")";
    argv.insert(argv.end(), appended.begin(), appended.end());
    return argv;
}

bool is_in_directories(const ExecContext& exec_context, std::string_view path) {
    path = path.substr(0, path.find_last_not_of('/') + 1);
    return !path.empty() && std::ranges::any_of(exec_context.directories, [&](const Directory& each) {
        return each.path == path || (each.path.starts_with(path) && each.path[path.size()] == '/');
    });
}

}  // namespace supd::spec
