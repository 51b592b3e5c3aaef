#include "output.hpp"
#include "spawn_wait.hpp"
#include "supd/base/current_directory.hpp"
#include "supd/base/text.hpp"
#include "worker_keys.hpp"

namespace supctl {
namespace {

// Its name within the supd of the pool, or nothing without --owner.
Result<std::string> resolve_owner(const Invocation& invocation, const ResolvedName& pool) {
    if (!invocation.has("--owner")) return std::string{};
    const std::string name = invocation.text("--owner");
    const auto owner = invocation.resolve(name);
    if (!owner) return owner.error();
    if (owner->daemon.socket == pool.daemon.socket) return owner->name;
    return failure("{} and {} run under different supd processes, and a link cannot cross between them",
                   printable(name), printable(invocation.text("POOL")));
}

Result<ExitStatus> run_spawn(const Invocation& invocation) {
    if (const Result<> valid = check_assignments(invocation.texts("--env")); !valid) return valid.error();
    const auto pool = invocation.resolve(invocation.text("POOL"));
    if (!pool) return pool.error();
    const auto owner = resolve_owner(invocation, *pool);
    if (!owner) return owner.error();
    const request::Spawn spawn{.pool = pool->name,
                               .id = invocation.text("--name"),
                               .args = invocation.trailing,
                               .env = invocation.texts("--env"),
                               .follow = invocation.has("--wait"),
                               .owner = *owner};
    if (spawn.follow) return spawn_and_wait(invocation, pool->daemon, spawn);
    return print_result(invocation, send_request(invocation, pool->daemon, spawn), [](const Json& instance) {
        const std::string name = instance["name"].text();
        return name.empty() ? name : printable(name) + "\n";
    });
}

Result<ExitStatus> run_scale(const Invocation& invocation) {
    const auto count = invocation.number("N");
    if (!count) return count.error();
    const auto pool = invocation.resolve(invocation.text("POOL"));
    if (!pool) return pool.error();
    return print_result(invocation, send_request(invocation, pool->daemon,
                                                 request::Scale{.pool = pool->name, .count = *count}));
}

// A supervisor process stands for the root of its own tree.
Result<ResolvedName> resolve_supervisor(const Invocation& invocation) {
    auto supervisor = invocation.resolve(invocation.text("SUPERVISOR"));
    if (!supervisor) return supervisor;
    const auto tree = supervisor->daemon.local_tree(supervisor->name);
    if (!tree) return tree.error();
    return tree->front().file.empty() ? supervisor : supervisor->daemon.resolve(supervisor->name + "/root");
}

Result<ExitStatus> run_add(const Invocation& invocation) {
    const std::string directory = current_directory();
    const auto keys = worker_keys(invocation, directory);
    if (!keys) return keys.error();
    const auto supervisor = resolve_supervisor(invocation);
    if (!supervisor) return supervisor.error();
    const request::Add add{
        .supervisor = supervisor->name, .name = invocation.text("NAME"), .keys = *keys, .folder = directory};
    return print_result(invocation, send_request(invocation, supervisor->daemon, add));
}

Result<ExitStatus> run_remove(const Invocation& invocation) {
    return run_for_child(invocation, request::Remove{});
}

template <typename Body>
Result<ExitStatus> run_on_pair(const Invocation& invocation) {
    const auto first = invocation.resolve(invocation.text("A"));
    if (!first) return first.error();
    const auto second = invocation.resolve(invocation.text("B"));
    if (!second) return second.error();
    if (first->daemon.socket != second->daemon.socket) {
        return failure("{} and {} run under different supd processes, and a link cannot cross between them",
                       invocation.text("A"), invocation.text("B"));
    }
    return print_result(invocation,
                        send_request(invocation, first->daemon, Body{.names = {first->name, second->name}}));
}

constexpr Parameter pool_parameter{"POOL", "", "A simple_one_for_one supervisor", Arity::one,
                                   Completion::pools};
constexpr Parameter spawn_parameters[] = {
    pool_parameter,
    {"--name", "ID", "The instance's ID (the next free number)"},
    {"--env", "NAME=VALUE", "A variable for this instance; may be repeated", Arity::any},
    {"--wait", "", "Print its output in place of its name, and exit as it does"},
    {"--owner", "WORKER", "Link it to this worker, and remove it when that worker's run ends",
     Arity::at_most_one, Completion::workers}};
constexpr Parameter scale_parameters[] = {pool_parameter,
                                          {"N", "", "How many instances it is to have", Arity::one}};
constexpr Parameter remove_parameters[] = {
    {"NAME", "", "The child to remove", Arity::one, Completion::children}};
constexpr Parameter pair_parameters[] = {{"A", "", "A worker", Arity::one, Completion::workers},
                                         {"B", "", "Another worker", Arity::one, Completion::workers}};

constexpr Command topology_table[] = {
    {"spawn", "Start one more instance in a pool, and print its name", run_spawn, CommonOptions::change,
     spawn_parameters,
     R"(Any ARGs are appended to the instance's command, as they are. With --wait the pool does not
restart the instance, and supd stops it if supctl is ended.

Examples:
  supctl spawn jobs
  supctl spawn jobs --owner "$SUPD_NAME"      (from inside a worker)
  supctl spawn jobs --name mail -- --queue mail
  supctl spawn jobs --wait --env QUALITY=80 -- photo.png)",
     "[ARG...]"},
    {"scale", "Set the number of instances in a pool", run_scale, CommonOptions::change, scale_parameters,
     R"(The newest go first.

Example:
  supctl scale jobs 8)"},
    {"add", "Start a worker that is not in the tree file", run_add, CommonOptions::change, add_parameters,
     R"(It is lost when its supervisor restarts. Relative paths start from the current directory.

Examples:
  supctl add root cache --ready tcp:127.0.0.1:6379 -- redis-server --port 6379
  supctl add root backup --restart temporary --set 'nice = 10' -- sh -c 'pg_dump shop >shop.sql')",
     "COMMAND..."},
    {"remove", "Stop a child, and take it out of the tree", run_remove, CommonOptions::change,
     remove_parameters,
     R"(It removes a pool's instance, or a worker that add has made. To remove any other child, take it out
of the tree file and reload.

Example:
  supctl remove cache)"},
    {"link", "Make two workers crash together", run_on_pair<request::Link>, CommonOptions::change,
     pair_parameters,
     R"(The link lasts until either one ends.

Examples:
  supctl link app cache
  supctl link "$SUPD_NAME" db      (from inside a worker))"},
    {"unlink", "Undo a link", run_on_pair<request::Unlink>, CommonOptions::change, pair_parameters,
     R"(Example:
  supctl unlink app cache)"},
};

}  // namespace

CommandGroup topology_commands() { return {"Change the tree", topology_table}; }

}  // namespace supctl
