#include "supd/snapshot/spec.hpp"

#include <algorithm>
#include <set>

#include "supd/base/bounds.hpp"

namespace supd::snapshot {
namespace {

// Stops at the first repeated name: a snapshot that lists one subtree twice at each level would otherwise
// take exponential time to walk.
bool has_distinct_names(const spec::Child& child, std::set<std::string_view>& names, size_t depth) {
    if (depth > bounds::nesting + 1 || spec::name_problem(child.name) || !names.insert(child.name).second)
        return false;
    return !child.supervisor ||
           std::ranges::all_of(child.supervisor->children, [&](const spec::ChildPtr& each) {
               return has_distinct_names(*each, names, depth + 1);
           });
}

template <HasFields T>
void all_fields(Archive& a, T& object) {
    for_each_field(object, [&](std::string_view name, auto& value) { a(name, value); });
}

template <typename T>
void named_field(Archive& a, std::string_view name, T& value) {
    a(name, value);
}

// The released format has a number for `start_retries`, and a boolean for `parallel`.
void named_field(Archive& a, std::string_view name, spec::StartRetries& retries) {
    auto& [count, step, then] = retries;
    a(name, count);
    a("retry_step", step);
    a("after_retries", then);
}

void named_field(Archive& a, std::string_view name, spec::Parallel& parallel) {
    using spec::Parallel;
    bool is_always = parallel == Parallel::always;
    bool is_at_start = parallel == Parallel::start;
    a(name, is_always);
    a("parallel_start", is_at_start);
    if (a.loading())
        parallel = is_always ? Parallel::always : is_at_start ? Parallel::start : Parallel::never;
}

template <NamedEnum Kind>
void socket_kind(Archive& a, Kind& kind) {
    auto names = enum_names<Kind>;
    names.at(static_cast<size_t>(Kind::unix_socket)) = "unix";
    a.one_of(kind, std::span<const std::string_view>{names});
}

}  // namespace

void fields(Archive& a, spec::Probe::Kind& kind) { socket_kind(a, kind); }
void fields(Archive& a, spec::Listen::Kind& kind) { socket_kind(a, kind); }

void fields(Archive& a, spec::Worker& worker) {
    for_each_field(worker, [&](std::string_view name, auto& value) {
        named_field(a, name == "exec_context" ? "surroundings" : name, value);
    });
    if (worker.schedule && worker.schedule->every == Duration::zero()) a.refuse("a schedule has no interval");
}

void fields(Archive& a, spec::ExecContext& exec_context) {
    for_each_field(exec_context, [&](std::string_view name, auto& value) {
        a(name == "env_file" ? "env_files" : name, value);
    });
    std::vector<spec::EnvFile>& files = exec_context.env_file;
    std::string only_path = files.size() == 1 ? files.front().path : "";
    a("env_file", only_path);
    if (files.empty() && !only_path.empty()) files.push_back({.path = only_path, .follows_any_link = true});
}

void fields(Archive& a, spec::Command& command) {
    all_fields(a, command);
    if (command.through_shell && command.argv.size() < 3) a.refuse("a shell command has no script");
}

void fields(Archive& a, spec::Supervisor& supervisor) {
    for_each_field(supervisor, [&](std::string_view name, auto& value) { named_field(a, name, value); });
    if (std::ranges::count(supervisor.children, nullptr) > 0) a.refuse("a child is missing");
    if (supervisor.is_pool() && supervisor.children.size() != 1) a.refuse("a pool has one template");
}

void fields(Archive& a, spec::Child& child) {
    all_fields(a, child);
    if (!child.worker == !child.supervisor) a.refuse("a child is either a worker or a supervisor");
}

void fields(Archive& a, spec::Tree& tree) {
    all_fields(a, tree);
    check_root(a, tree.root);
    if (!tree.defaults || !tree.defaults->worker) a.refuse("the defaults are missing");
}

void check_root(Archive& a, const spec::ChildPtr& root) {
    if (!a.loading() || a.failed()) return;
    if (!root || !root->supervisor || root->name != "root")
        return a.refuse("the top of a tree is the supervisor root");
    std::set<std::string_view> names;
    if (!has_distinct_names(*root, names, 0))
        return a.refuse("the tree has a bad or repeated name, or is too deep");
    if (spec::size_of(*root) > bounds::children + 1) a.refuse("the tree is too large");
}

}  // namespace supd::snapshot
