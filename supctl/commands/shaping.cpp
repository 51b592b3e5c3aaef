#include "output.hpp"
#include "supd/base/text.hpp"
#include "supd/protocol/socket_paths.hpp"
#include "worker_keys.hpp"

namespace supctl {
namespace {

Result<Exit> run_spawn(const Call& call) {
    const auto pool = call.resolve(call.text("POOL"));
    if (!pool) return pool.error();
    const request::Spawn spawn{.pool = pool->name, .id = call.text("--name"), .args = call.rest};
    return print_result(call, perform(call, pool->daemon, spawn), [](const Json& instance) {
        const std::string name = instance["name"].text();
        return name.empty() ? name : printable(name) + "\n";
    });
}

Result<Exit> run_scale(const Call& call) {
    const auto count = call.number("N");
    if (!count) return count.error();
    const auto pool = call.resolve(call.text("POOL"));
    if (!pool) return pool.error();
    return print_result(call,
                        perform(call, pool->daemon, request::Scale{.pool = pool->name, .count = *count}));
}

// A supervisor process stands for the root of its own tree.
Result<Addressed> resolve_supervisor(const Call& call) {
    auto supervisor = call.resolve(call.text("SUPERVISOR"));
    if (!supervisor) return supervisor;
    const auto tree = supervisor->daemon.own_tree(supervisor->name);
    if (!tree) return tree.error();
    return tree->front().file.empty() ? supervisor : supervisor->daemon.resolve(supervisor->name + "/root");
}

Result<Exit> run_add(const Call& call) {
    const std::string directory = protocol::real_path(".");
    const auto keys = worker_keys(call, directory);
    if (!keys) return keys.error();
    const auto supervisor = resolve_supervisor(call);
    if (!supervisor) return supervisor.error();
    const request::Add add{
        .supervisor = supervisor->name, .name = call.text("NAME"), .keys = *keys, .folder = directory};
    return print_result(call, perform(call, supervisor->daemon, add));
}

Result<Exit> run_remove(const Call& call) { return report_on_child(call, request::Remove{}); }

template <typename Body>
Result<Exit> run_on_pair(const Call& call) {
    const auto first = call.resolve(call.text("A"));
    if (!first) return first.error();
    const auto second = call.resolve(call.text("B"));
    if (!second) return second.error();
    if (first->daemon.socket != second->daemon.socket) {
        return failure("{} and {} run under different supd processes, and a link cannot cross between them",
                       call.text("A"), call.text("B"));
    }
    return print_result(call, perform(call, first->daemon, Body{.names = {first->name, second->name}}));
}

constexpr Parameter pool_parameter{"POOL", "", "A simple_one_for_one supervisor", Count::one, Offer::pools};
constexpr Parameter spawn_parameters[] = {pool_parameter,
                                          {"--name", "ID", "The instance's ID (the next free number)"}};
constexpr Parameter scale_parameters[] = {pool_parameter,
                                          {"N", "", "How many instances it is to have", Count::one}};
constexpr Parameter remove_parameters[] = {{"NAME", "", "The child to remove", Count::one, Offer::children}};
constexpr Parameter pair_parameters[] = {{"A", "", "A worker", Count::one, Offer::workers},
                                         {"B", "", "Another worker", Count::one, Offer::workers}};

constexpr Command shaping[] = {
    {"spawn", "Start one more instance in a pool, and print its name", run_spawn, Reach::changes,
     spawn_parameters,
     R"(Any ARGs are appended to the instance's command, as they are.

Examples:
  supctl spawn jobs
  supctl spawn jobs --name mail -- --queue mail)",
     "[ARG...]"},
    {"scale", "Set the number of instances in a pool", run_scale, Reach::changes, scale_parameters,
     R"(The newest go first.

Example:
  supctl scale jobs 8)"},
    {"add", "Start a worker that is not in the tree file", run_add, Reach::changes, add_parameters,
     R"(It is lost when its supervisor restarts. Relative paths start from the current folder.

Examples:
  supctl add root cache --ready tcp:127.0.0.1:6379 -- redis-server --port 6379
  supctl add root backup --restart temporary --set 'nice = 10' -- sh -c 'pg_dump shop >shop.sql')",
     "COMMAND..."},
    {"remove", "Stop a child, and take it out of the tree", run_remove, Reach::changes, remove_parameters,
     R"(Example:
  supctl remove cache)"},
    {"link", "Make two workers crash together", run_on_pair<request::Link>, Reach::changes, pair_parameters,
     R"(The link lasts until either one ends.

Examples:
  supctl link app cache
  supctl link "$SUPD_NAME" db      (from inside a worker))"},
    {"unlink", "Undo a link", run_on_pair<request::Unlink>, Reach::changes, pair_parameters, R"(Example:
  supctl unlink app cache)"},
};

}  // namespace

CommandGroup shaping_commands() { return {"Change the tree", shaping}; }

}  // namespace supctl
