#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/engine/query.hpp"
#include "supd/report/plan.hpp"
#include "supd/sim/world.hpp"

namespace supd::report {

Result<std::string> plan_of_file(const std::string& path, request::PlanAction action, std::string_view name) {
    const config::Loaded loaded = config::load(path, {.pipes = Pipes::allowed});
    if (!loaded.tree) return Error{std::string{trim(loaded.report)}};
    sim::World world{engine::Engine{loaded.tree->root}.state(), Time{},
                     [](const engine::Node&) { return sim::Behaviour{}; },
                     [](const engine::Event&, const std::vector<engine::Action>&) {}};
    world.send(engine::Boot{});
    if (!world.settle(4 * bounds::children) || has_ended(world.state())) {
        return failure("the tree of {} does not stay up, even if nothing fails, so there is nothing to plan",
                       printable(path));
    }
    return plan_json(world.state(), world.now(), action, name);
}

}  // namespace supd::report
