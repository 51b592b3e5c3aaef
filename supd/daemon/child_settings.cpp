#include "child_settings.hpp"

#include "supd/base/json_writer.hpp"
#include "supd/config/show.hpp"
#include "supd/engine/query.hpp"
#include "supd/snapshot/archive.hpp"

namespace supd::daemon {
namespace {

spec::ChildPtr find_in_template(const spec::Child& parent, const std::string& name, bool is_in_pool) {
    if (!parent.supervisor) return nullptr;
    is_in_pool = is_in_pool || parent.is_pool();
    for (const spec::ChildPtr& child : parent.supervisor->children) {
        if (is_in_pool && child->name == name) return child;
        if (spec::ChildPtr found = find_in_template(*child, name, is_in_pool)) return found;
    }
    return nullptr;
}

void add_variables(spec::Child& shown, const std::vector<std::string>& assignments) {
    const auto worker = std::make_shared<spec::Worker>(*shown.worker);
    for (const std::string& assignment : assignments) {
        const auto [name, value] = process::variable_of(assignment);
        worker->exec_context.secrets.erase(name);
        worker->exec_context.env[name] = value;
    }
    shown.worker = worker;
}

}  // namespace

Result<NamedChild> find_named_child(const engine::State& state, const std::string& name) {
    if (const engine::NodeId id = engine::find(state, name); id != engine::no_node)
        return NamedChild{state.nodes[id].spec, id};
    if (spec::ChildPtr child = find_in_template(*state.nodes[engine::root_node].spec, name, false))
        return NamedChild{std::move(child)};
    return engine::no_such_child(state, name);
}

std::string show_json(const engine::State& state, const NamedChild& child, Variables variables) {
    const engine::Node* node = child.node == engine::no_node ? nullptr : &state.nodes[child.node];
    spec::Child shown = *child.spec;
    const std::string_view instance = node != nullptr ? engine::instance_id(*node) : "";
    if (shown.supervisor) {
        spec::Supervisor in_effect = *shown.supervisor;
        if (!in_effect.is_pool()) in_effect.intensity = intensity_of(in_effect, 0);
        if (in_effect.is_pool() && node != nullptr) in_effect.instances = wanted_instances(state, child.node);
        shown.supervisor = std::make_shared<spec::Supervisor>(std::move(in_effect));
    } else if (node != nullptr) {
        shown.command.argv = spec::arguments_of(shown.command, instance, instance_args(state, child.node));
        add_variables(shown, instance_env(state, child.node));
    } else if (shown.command.through_shell && shown.command.argv.size() > 4) {
        // A script with substituted values is shown as an array, and then `spawn` would not add this.
        shown.command.argv[2] += R"( "$@")";
    }
    if (shown.worker && variables == Variables::hidden) {
        spec::Worker worker = *shown.worker;
        worker.exec_context.env.clear();
        worker.exec_context.secrets.clear();
        shown.worker = std::make_shared<spec::Worker>(std::move(worker));
    }
    JsonWriter json;
    json.begin_object().field("name", node != nullptr ? node->name : shown.name);
    return json.field("toml", config::to_toml(shown, instance)).end_object().take();
}

Result<std::string> exec_json(const engine::State& state, const NamedChild& child, const Launcher& launcher) {
    if (!child.spec->worker) {
        return failure(
            "{} is a supervisor, and has no user or environment; name a worker{}", child.spec->name,
            child.spec->is_pool() ? ", such as " + child.spec->supervisor->children.front()->name : "");
    }
    const engine::Subject subject = child.node == engine::no_node
                                        ? engine::Subject{.name = child.spec->name + "@1", .spec = child.spec}
                                        : subject_of(state, child.node);
    Result<process::ExecDescription> description = launcher.for_exec(subject);
    if (!description) return description.error();
    return JsonWriter{}.begin_object().field("description", snapshot::save(*description)).end_object().take();
}

}  // namespace supd::daemon
