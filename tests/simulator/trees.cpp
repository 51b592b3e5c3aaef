#include "trees.hpp"

#include <algorithm>

#include "supd/base/text.hpp"

namespace supd::simulator {

using spec::Strategy;

namespace {

// As reading a tree file does.
void settle_keys(spec::Child& child, spec::Worker& worker) {
    if (worker.start_retries.stays_down()) child.significant = worker.keep_trying = false;
    if (worker.ready.kind == spec::Ready::Kind::exit) worker.recycle = false;
    if (!worker.schedule) return;
    child.restart = spec::Restart::temporary;
    child.autostart = child.significant = worker.recycle = worker.keep_trying = false;
    worker.watch.clear();
}

}  // namespace

RandomTree::RandomTree(Dice& dice) : dice_(dice) {
    root_.child = {.name = "root", .shutdown = {dice_.percent(15) ? 3s : forever}};
    roll_rules(root_.rules);
    // The trial ends when root exits, so that is made rarer.
    if (dice_.percent(60)) root_.rules.intensity = 20;
    if (dice_.percent(60)) root_.rules.auto_shutdown = spec::AutoShutdown::never;
    for (uint32_t left = root_.rules.is_pool() && dice_.percent(30) ? 1 : 2 + dice_.below(3); left > 0;
         --left)
        root_.children.push_back(draft(1));
    for (Draft* each : all()) roll_links(each->worker);
}

RandomTree::Draft RandomTree::draft(int depth) {
    Draft made{.is_worker = depth > 2 || dice_.percent(65)};
    made.child.name = fmt::format("{}{}", made.is_worker ? 'w' : 's', ++names_);
    roll_policy(made);
    if (made.is_worker) return made;
    for (uint32_t left = made.rules.is_pool() ? 1 : dice_.pick<uint32_t>({0, 1, 2, 2, 3, 3, 4}); left > 0;
         --left) {
        made.children.push_back(draft(depth + 1));
    }
    return made;
}

void RandomTree::roll_policy(Draft& draft) {
    using enum spec::Restart;
    spec::Child& child = draft.child;
    child.restart = dice_.pick({permanent, permanent, permanent, transient, temporary});
    child.significant = dice_.percent(50);
    child.optional = dice_.percent(25);
    child.autostart = dice_.percent(92);
    child.shutdown.timeout = dice_.pick<Duration>({0s, 500ms, 5s, forever, draft.is_worker ? 5s : forever});
    child.shutdown.brutal_kill = dice_.percent(8);
    if (draft.is_worker) return roll_worker(draft.worker);
    roll_rules(draft.rules);
}

void RandomTree::roll_worker(spec::Worker& worker) {
    using enum spec::ReadyKind;
    worker.ready.kind = dice_.pick({exec, exec, notify, notify, notify, exit});
    worker.start_timeout = dice_.pick<Duration>({3s, 60s, forever});
    worker.start_retries.count = dice_.pick<uint32_t>({0, 0, 0, 2, spec::unlimited});
    worker.start_retries.step = dice_.pick<std::optional<Duration>>({std::nullopt, std::nullopt, 300ms, 2s});
    worker.start_retries.then = dice_.percent(25) ? spec::AfterRetries::stay_down : spec::AfterRetries::fail;
    worker.start_at_boot = dice_.percent(93);
    worker.stop_command = dice_.percent(25) ? spec::Command{{"stop"}} : spec::Command{};
    worker.min_uptime = worker.ready.kind == exit ? 0s : dice_.pick<Duration>({0s, 0s, 0s, 400ms, 4s});
    worker.reload_signal = dice_.pick({0, SIGHUP});
    worker.reload_command = dice_.percent(40) ? spec::Command{{"reload"}} : spec::Command{};
    worker.before_start = dice_.percent(20) ? spec::Command{{"prepare"}} : spec::Command{};
    worker.after_exit = dice_.percent(20) ? spec::Command{{"clean"}} : spec::Command{};
    worker.exec_context.pid_file = worker.ready.kind != exit && dice_.percent(15) ? "/pid" : "";
    worker.notify_from = dice_.percent(50) ? spec::NotifyFrom::main : spec::NotifyFrom::any;
    worker.watch.clear();
    if (dice_.percent(50)) worker.watch.emplace_back(dice_.pick({"src", "src", "lib"}));
    roll_job(worker);
}

void RandomTree::roll_job(spec::Worker& worker) {
    worker.max_runtime = dice_.percent(12) ? dice_.pick<Duration>({1s, 15s}) : forever;
    worker.recycle = dice_.percent(15);
    worker.keep_trying = dice_.percent(20);
    worker.schedule.reset();
    if (!dice_.percent(15)) return;
    spec::Schedule& schedule = worker.schedule.emplace();
    schedule.jitter = dice_.pick<Duration>({0s, 0s, 200ms});
    if (dice_.percent(60)) {
        schedule.every = dice_.pick<Duration>({1s, 7s});
        return;
    }
    constexpr uint64_t all = ~uint64_t{0};
    schedule.times = {all, all, all, all, all, false, dice_.percent(50)};
    schedule.cron = schedule.times.is_fixed ? "0-59 0-23 * * *" : "* * * * *";
}

void RandomTree::roll_rules(spec::Supervisor& rules) {
    using enum spec::AutoShutdown;
    rules.strategy = dice_.pick(
        {Strategy::one_for_one, Strategy::one_for_all, Strategy::rest_for_one, Strategy::simple_one_for_one});
    rules.intensity = dice_.pick<std::optional<uint32_t>>({0, 1, 3, 8, std::nullopt, spec::unlimited});
    rules.period = dice_.pick<Duration>({1s, 10s});
    rules.backoff = dice_.pick<spec::Backoff>({{}, {0s, 0s}, {2s, 4s}});
    rules.parallel = dice_.percent(45) ? dice_.pick({spec::Parallel::start, spec::Parallel::always})
                                       : spec::Parallel::never;
    rules.auto_shutdown = dice_.pick({never, never, never, any_significant, all_significant});
    rules.instances = dice_.below(4);
}

void RandomTree::roll_links(spec::Worker& worker) {
    worker.links.clear();
    worker.monitors.clear();
    if (dice_.percent(25)) worker.links.push_back(dice_.pick(all())->child.name);
    if (dice_.percent(15)) worker.monitors.push_back(dice_.pick(all())->child.name);
    worker.trap_exit = dice_.percent(15);
}

std::vector<RandomTree::Draft*> RandomTree::all() {
    std::vector<Draft*> found{&root_};
    for (size_t next = 0; next < found.size(); ++next) {
        for (Draft& child : found[next]->children) found.push_back(&child);
    }
    return found;
}

std::string RandomTree::extra_name() { return fmt::format("x{}", dice_.below(4)); }

spec::ChildPtr RandomTree::extra_worker(const std::string& partner) {
    Draft made{.child = {.name = extra_name()}, .is_worker = true};
    roll_policy(made);
    if (dice_.percent(30)) (dice_.percent(50) ? made.worker.links : made.worker.monitors).push_back(partner);
    if (made.worker.ready.kind == spec::Ready::Kind::exit) made.child.restart = spec::Restart::transient;
    made.child.significant = made.child.restart == spec::Restart::temporary && dice_.percent(30);
    settle_keys(made.child, made.worker);
    made.child.worker = std::make_shared<spec::Worker>(made.worker);
    return std::make_shared<spec::Child>(made.child);
}

void RandomTree::insert_anywhere(Draft draft) {
    std::vector<Draft*> hosts = all();
    std::erase_if(hosts, [](const Draft* each) { return each->is_worker; });
    std::vector<Draft>& children = dice_.pick(hosts)->children;
    children.insert(children.begin() + dice_.below(children.size() + 1), std::move(draft));
}

void RandomTree::edit() {
    Draft& target = *dice_.pick(all());
    const bool is_root = &target == &root_;
    switch (dice_.below(8)) {
    case 0: return is_root ? roll_rules(target.rules) : roll_policy(target);
    case 1: return roll_links(target.worker);
    case 2: target.rules.instances = dice_.below(4); [[fallthrough]];
    case 3: return target.child.command.argv.push_back({'\xff', spec::instance_placeholder});
    case 4: {
        Draft made = draft(2);
        const std::string name = extra_name();
        const bool is_free =
            std::ranges::none_of(all(), [&](const Draft* each) { return each->child.name == name; });
        if (is_free && dice_.percent(40)) made.child.name = name;
        return insert_anywhere(std::move(made));
    }
    default: return edit_children(target.children.empty() ? root_ : target);
    }
}

void RandomTree::edit_pools() {
    for (Draft* each : all()) {
        if (each->is_worker || !each->rules.is_pool()) continue;
        while (!each->children.empty()) each = &each->children[dice_.below(each->children.size())];
        if (dice_.percent(70)) each->child.command.argv.emplace_back("new");
    }
}

// Takes one child out, and removes it, moves it, wraps it, unwraps it or changes its kind.
void RandomTree::edit_children(Draft& supervisor) {
    std::vector<Draft>& children = supervisor.children;
    if (children.empty()) return;
    auto place = children.begin() + dice_.below(children.size());
    Draft taken = std::move(*place);
    place = children.erase(place);
    switch (dice_.below(6)) {
    case 0: return;
    case 1: children.insert(place, taken.children.begin(), taken.children.end()); return;
    case 2: {
        Draft wrapper{.child = {.name = fmt::format("s{}", ++names_)}, .children = {std::move(taken)}};
        roll_policy(wrapper);
        children.insert(place, std::move(wrapper));
        return;
    }
    case 3: {
        Draft other = draft(2);
        other.child.name = taken.child.name;
        children.insert(place, std::move(other));
        return;
    }
    default: return insert_anywhere(std::move(taken));
    }
}

spec::ChildPtr RandomTree::build() { return build(root_, nullptr, all()); }

// Mends what a tree file could not say, and what would restart for ever.
spec::ChildPtr RandomTree::build(const Draft& draft, const Draft* parent,
                                 const std::vector<Draft*>& everyone) {
    spec::Child child = draft.child;
    const bool is_step = draft.is_worker && draft.worker.ready.kind == spec::Ready::Kind::exit;
    if (is_step && child.restart == spec::Restart::permanent) child.restart = spec::Restart::transient;
    child.significant = child.significant && child.restart != spec::Restart::permanent &&
                        parent->rules.auto_shutdown != spec::AutoShutdown::never &&
                        (!is_step || parent == &root_);
    if (draft.is_worker) {
        spec::Worker worker = draft.worker;
        const auto lacks = [&](const std::string& name, bool as_worker) {
            return name == child.name || std::ranges::none_of(everyone, [&](const Draft* other) {
                       return other->child.name == name && (other->is_worker || !as_worker);
                   });
        };
        std::erase_if(worker.links, [&](const std::string& name) { return lacks(name, true); });
        std::erase_if(worker.monitors, [&](const std::string& name) { return lacks(name, false); });
        if (parent->rules.is_pool()) worker.schedule.reset();
        settle_keys(child, worker);
        child.worker = std::make_shared<spec::Worker>(std::move(worker));
    } else {
        spec::Supervisor rules = draft.rules;
        if (rules.is_pool() && draft.children.size() != 1) rules.strategy = Strategy::one_for_one;
        if (!rules.is_pool()) rules.instances = 0;
        if (rules.strategy != Strategy::one_for_one) rules.parallel = spec::Parallel::never;
        for (const Draft& each : draft.children) rules.children.push_back(build(each, &draft, everyone));
        child.supervisor = std::make_shared<spec::Supervisor>(std::move(rules));
    }
    return std::make_shared<spec::Child>(std::move(child));
}

std::string outline(const spec::Child& child, size_t depth) {
    std::vector<std::string> words{std::string(2 * depth, ' ') + child.name,
                                   std::string{name_of(child.restart)}};
    const auto log = [&](bool applies, std::string word) {
        if (applies) words.push_back(std::move(word));
    };
    log(child.significant, "significant");
    log(child.optional, "optional");
    log(!child.autostart, "no-autostart");
    log(true,
        child.shutdown.brutal_kill ? "brutal_kill" : "shutdown=" + format_duration(child.shutdown.timeout));
    if (const auto& worker = child.worker) {
        log(worker->ready.kind == spec::Ready::Kind::exit, "step");
        log(worker->start_retries.count > 0, fmt::format("start_retries={}", worker->start_retries.count));
        if (const auto step = worker->start_retries.step) log(true, "step=" + format_duration(*step));
        log(worker->start_retries.stays_down(), "stay_down");
        log(!worker->start_at_boot, "no-start_at_boot");
        log(!worker->stop_command.argv.empty(), "stop_command");
        log(!worker->before_start.argv.empty(), "before_start");
        log(!worker->after_exit.argv.empty(), "after_exit");
        log(!worker->exec_context.pid_file.empty(), "pid_file");
        log(!child.command.argv.empty(), fmt::format("edits={}", child.command.argv.size()));
        log(!worker->links.empty(), "links=" + join(worker->links, ","));
        log(!worker->monitors.empty(), "monitors=" + join(worker->monitors, ","));
        if (worker->schedule) log(true, "schedule=" + describe(*worker->schedule));
        log(worker->max_runtime != forever, "max_runtime=" + format_duration(worker->max_runtime));
        log(worker->recycle, "recycle");
        log(worker->keep_trying, "keep_trying");
        log(worker->min_uptime > 0s, "min_uptime=" + format_duration(worker->min_uptime));
        log(worker->trap_exit, "trap_exit");
        return join(words, " ") + "\n";
    }
    const spec::Supervisor& rules = *child.supervisor;
    log(true, fmt::format("{} {}/{}", name_of(rules.strategy), intensity_of(rules, rules.instances),
                          format_duration(rules.period)));
    log(rules.parallel != spec::Parallel::never, fmt::format("parallel={}", name_of(rules.parallel)));
    log(rules.is_pool(), fmt::format("instances={}", rules.instances));
    log(rules.auto_shutdown != spec::AutoShutdown::never, std::string{name_of(rules.auto_shutdown)});
    std::string text = join(words, " ") + "\n";
    for (const spec::ChildPtr& each : rules.children) text += outline(*each, depth + 1);
    return text;
}

}  // namespace supd::simulator
