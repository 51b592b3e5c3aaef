#include "supctl/client/health.hpp"

#include "supctl/client/json.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

constexpr Duration nested_health_timeout = 1s;

Problem unreachable_process(const std::string& name, const std::string& reason) {
    JsonWriter json;
    json.begin_object()
        .field("name", name)
        .field("state", "unreachable")
        .field("reason", reason)
        .end_object();
    return {name, "unreachable", reason, json.take()};
}

Result<> collect_problems(const Daemon& daemon, const std::string& name, std::vector<Problem>& problems) {
    request::Health health;
    if (!name.empty()) health.names = {name};
    const auto answer = daemon.ask({health});
    if (!answer) return answer.error();
    for (const Json& problem : Json{*answer}["problems"].items()) {
        problems.push_back(
            {problem["name"].text(), problem["state"].text(), problem["reason"].text(), problem.dump()});
    }

    const auto tree = daemon.local_tree(name);
    if (!tree) return tree.error();
    std::vector<bool> is_optional;  // by node; an optional child counts only if the user named it
    for (const Node& node : *tree) {
        is_optional.push_back(node.depth > 0 && (node.optional || is_optional[node.parent]));
        if (node.socket.empty() || node.state != "running" || is_optional.back()) continue;
        const auto inner =
            collect_problems(daemon.nested_daemon(node).with_timeout(nested_health_timeout), {}, problems);
        if (!inner) problems.push_back(unreachable_process(node.name, inner.error().message));
    }
    return {};
}

}  // namespace

Result<std::vector<Problem>> find_problems(const Daemon& daemon, const std::vector<std::string>& names) {
    std::vector<Problem> problems;
    for (const std::string& name : names.empty() ? std::vector<std::string>{""} : names) {
        const auto child = daemon.resolve(name);
        if (!child) return child.error();
        if (const auto asked = collect_problems(child->daemon, child->name, problems); !asked) {
            return asked.error();
        }
    }
    return problems;
}

std::string health_text(const std::vector<Problem>& problems) {
    std::string text = problems.empty() ? "healthy\n" : "";
    for (const auto& [name, state, reason, json] : problems) {
        const std::string_view lead = state == "unreachable"                       ? ": "
                                      : state == "starting" || state == "stopping" ? "; last time, it "
                                                                                   : ": it ";
        text += printable(fmt::format("{} {}{}{}", name, state_in_words(state), reason.empty() ? "" : lead,
                                      reason)) +
                "\n";
    }
    return text;
}

std::string health_json(const std::vector<Problem>& problems) {
    JsonWriter json;
    json.begin_object().field("healthy", problems.empty()).key("problems").begin_array();
    for (const Problem& problem : problems) json.raw(problem.json);
    return json.end_array().end_object().take();
}

}  // namespace supctl
