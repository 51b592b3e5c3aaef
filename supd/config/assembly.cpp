#include "assembly.hpp"

#include <unordered_map>

#include "dev_defaults.hpp"
#include "supd/base/bounds.hpp"

namespace supd::config {
namespace {

class Assembler {
public:
    Assembler(Sources& sources, Diagnostics& diagnostics) : sources_(sources), diagnostics_(diagnostics) {}

    spec::ChildPtr assemble() {
        add_missing_root();
        index_names();
        if (!sources_.is_complete) return nullptr;
        root_ = by_name_.at("root");
        for (TreeNode& node : nodes_) adopt_listed(node);
        adopt_unlisted();
        descend(*root_, 0, false);
        for (TreeNode& node : nodes_) {
            if (!node.is_reached) check_for_cycle(node);
            check_pool(node);
            check_significance(node);
            check_schedule(node);
            check_peers(*node.entry);
        }
        return diagnostics_.errors() == 0 ? build_tree() : nullptr;
    }

private:
    struct TreeNode {
        ChildEntry* entry = nullptr;
        TreeNode* parent = nullptr;
        Position listed_at;
        std::vector<TreeNode*> children;
        bool is_reached = false;
        const TreeNode* cycle_search_start = nullptr;
    };

    void add_missing_root() {
        const auto is_root = [](const ChildEntry& entry) {
            return entry.name() == "root" && entry.supervisor;
        };
        if (std::any_of(sources_.entries.begin(), sources_.entries.end(), is_root)) return;
        ChildEntry root{
            &sources_.documents.emplace_back(), std::make_shared<spec::Child>(spec::Child{"root"}),
            std::make_shared<spec::Supervisor>(sources_.dev ? dev_supervisor() : spec::Supervisor{})};
        root.child->supervisor = root.supervisor;
        sources_.entries.push_back(std::move(root));
    }

    void index_names() {
        nodes_.reserve(sources_.entries.size());
        for (ChildEntry& entry : sources_.entries) {
            const Position at = entry.table->key_position;
            if (const auto problem = spec::name_problem(entry.name())) {
                diagnostics_.error(at, fmt::format(R"("{}" cannot be a name, as {}; choose another)",
                                                   entry.name(), *problem));
            }
            if (entry.name() == "root" && !entry.supervisor) {
                diagnostics_.error(at,
                                   "root is the name of the top supervisor; choose another for this worker");
            } else if (const auto [known, is_new] = by_name_.emplace(entry.name(), nullptr); is_new) {
                known->second = &nodes_.emplace_back(TreeNode{&entry});
            } else {
                diagnostics_.error(
                    at,
                    fmt::format(
                        "the name {} is taken, at {}; names are unique across the tree, so choose another",
                        entry.name(), diagnostics_.file_and_line(known->second->entry->table->key_position)));
            }
        }
    }

    std::optional<std::string> likely_name(const std::string& name) {
        if (!diagnostics_.wants_suggestions()) return std::nullopt;
        if (names_.empty()) {
            for (const TreeNode& node : nodes_) {
                if (&node != root_) names_.push_back(node.entry->name());
            }
        }
        return closest(name, names_);
    }

    void adopt_listed(TreeNode& parent) {
        for (const auto& [name, at] : parent.entry->children) {
            const auto found = by_name_.find(name);
            if (found == by_name_.end()) {
                report_missing(parent, name, at);
            } else if (TreeNode& child = *found->second; &child == root_) {
                diagnostics_.error(
                    at,
                    "root is the top of the tree, so listing it as a child makes a cycle; remove it here");
            } else if (child.parent == &parent) {
                diagnostics_.error(at,
                                   fmt::format("{} lists {} twice; remove one", parent.entry->name(), name));
            } else if (child.parent) {
                diagnostics_.error(
                    at, fmt::format("{} is already a child of {}, at {}; a child has one supervisor, "
                                    "so remove one of the two",
                                    name, child.parent->entry->name(),
                                    diagnostics_.file_and_line(child.listed_at)));
            } else {
                adopt(parent, child, at);
            }
        }
    }

    void report_missing(const TreeNode& parent, const std::string& name, Position at) {
        const std::optional<std::string> meant = likely_name(name);
        if (meant) misspelt_.push_back(*meant);
        diagnostics_.error(
            at, fmt::format(R"({} lists "{}", but there is no worker or supervisor of that name; {})",
                            parent.entry->name(), name,
                            meant ? fmt::format(R"(did you mean "{}"?)", *meant)
                                  : fmt::format("add [worker.{}], or remove it here", name)));
    }

    static void adopt(TreeNode& parent, TreeNode& child, Position at) {
        child.parent = &parent;
        child.listed_at = at;
        parent.children.push_back(&child);
    }

    void adopt_unlisted() {
        const bool root_lists = root_->entry->table->find("children") != nullptr;
        const bool has_failed_list = std::any_of(nodes_.begin(), nodes_.end(), [](const TreeNode& node) {
            return node.entry->supervisor && !node.entry->is_valid && node.entry->children.empty();
        });
        for (TreeNode& node : nodes_) {
            if (node.parent || &node == root_) continue;
            const ChildEntry& entry = *node.entry;
            if (has_failed_list ||
                std::find(misspelt_.begin(), misspelt_.end(), entry.name()) != misspelt_.end())
                continue;
            if (!root_lists) {
                adopt(*root_, node, entry.table->key_position);
            } else {
                diagnostics_.error(
                    entry.table->key_position,
                    fmt::format(
                        R"(no supervisor lists {0}, so it would never run; add "{0}" to the children of root or another supervisor)",
                        entry.name()));
            }
        }
    }

    void descend(TreeNode& node, size_t depth, bool is_in_pool) {
        node.is_reached = true;
        const ChildEntry& entry = *node.entry;
        if (entry.instance_use && !is_in_pool) {
            diagnostics_.error(
                entry.instance_use->position,
                fmt::format(
                    R"({} uses ${{instance:id}}, but {} is in no pool; put it below a supervisor with strategy = "simple_one_for_one", or write $${{instance:id}} for the text itself)",
                    entry.instance_use->name, entry.name()));
        }
        if (is_in_pool && !entry.child->starts_at_boot() && entry.table->find("start_at_boot")) {
            diagnostics_.error(
                entry.table->position_of("start_at_boot"),
                fmt::format("{} is in a pool, so it starts with its instance; remove start_at_boot, and to "
                            "begin with no instance set instances = 0",
                            entry.name()));
        }
        if (entry.supervisor && depth > bounds::nesting) {
            diagnostics_.error(entry.table->key_position,
                               fmt::format("supervisors nest deeper than the limit of {}; flatten the tree",
                                           bounds::nesting));
            return;
        }
        // A table with an error may have been meant as a pool, so do not blame its children.
        const bool may_be_pool = entry.child->is_pool() || (!entry.is_valid && entry.table->find("strategy"));
        for (TreeNode* child : node.children) descend(*child, depth + 1, is_in_pool || may_be_pool);
    }

    // A node that root does not reach may be in a cycle, or below one. Each cycle is reported once.
    void check_for_cycle(TreeNode& start) {
        TreeNode* node = &start;
        for (; node && !node->cycle_search_start; node = node->parent) node->cycle_search_start = &start;
        if (!node || node->cycle_search_start != &start) return;
        std::vector<std::string> cycle{node->entry->name()};
        for (const TreeNode* above = node->parent; above != node; above = above->parent)
            cycle.push_back(above->entry->name());
        cycle.push_back(cycle.front());
        std::reverse(cycle.begin(), cycle.end());
        diagnostics_.error(node->listed_at,
                           fmt::format("{} would supervise itself, in the cycle {}; remove it here",
                                       cycle.front(), join(cycle, " -> ")));
    }

    void check_pool(const TreeNode& node) {
        const ChildEntry& entry = *node.entry;
        const size_t count = std::max(entry.children.size(), node.children.size());
        if (!entry.child->is_pool() || !entry.is_valid || count == 1) return;
        diagnostics_.error(
            entry.table->position_of("children"),
            fmt::format(
                "a pool has exactly one child, the template of its instances, but {} has {}; {}",
                entry.name(), count,
                count == 0 ? R"(add children = ["NAME"])" : "put them below one supervisor, and list that"));
    }

    void check_significance(const TreeNode& node) {
        if (!node.entry->child->significant || !node.parent) return;
        const ChildEntry& parent = *node.parent->entry;
        if (!parent.is_valid || parent.supervisor->auto_shutdown != spec::AutoShutdown::never) return;
        diagnostics_.error(
            node.entry->table->position_of("significant"),
            fmt::format(
                R"({} is significant, but its supervisor never shuts down by itself; set auto_shutdown = "any_significant" or "all_significant" in [supervisor.{}])",
                node.entry->name(), parent.name()));
    }

    void check_schedule(const TreeNode& node) {
        if (!node.entry->child->is_scheduled() || !node.parent || !node.parent->entry->child->is_pool())
            return;
        diagnostics_.error(
            node.entry->table->position_of("schedule"),
            fmt::format(
                "{0} has a schedule, but the pool {1} runs its instances at once; move {0} out of the pool, "
                "or put it below a supervisor that is the pool's template",
                node.entry->name(), node.parent->entry->name()));
    }

    void check_peers(const ChildEntry& entry) {
        if (!entry.child->worker) return;
        for (const std::string& name : entry.child->worker->links) check_peer(entry, "links", name);
        for (const std::string& name : entry.child->worker->monitors) check_peer(entry, "monitors", name);
    }

    void check_peer(const ChildEntry& entry, std::string_view key, const std::string& name) {
        const auto found = by_name_.find(name);
        std::string problem;
        if (found == by_name_.end()) {
            const std::optional<std::string> meant = likely_name(name.substr(0, name.find('@')));
            problem = "there is no child of that name; " +
                      (meant ? fmt::format(R"(did you mean "{}"?)", *meant) : "remove it");
        } else if (const spec::Child& peer = *found->second->entry->child; name == entry.name()) {
            problem = "that is the worker itself; remove it";
        } else if (key == "links" && (!peer.worker || peer.is_supervisor_process())) {
            problem = "that is a supervisor, and links join workers; use monitors to watch it";
        } else {
            return;
        }
        diagnostics_.error(entry.table->position_of(key),
                           fmt::format(R"({} has "{}" in its {}, but {})", entry.name(), name, key, problem));
    }

    spec::ChildPtr build_tree() {
        for (const TreeNode& node : nodes_) {
            for (const TreeNode* child : node.children)
                node.entry->supervisor->children.push_back(child->entry->child);
        }
        root_->entry->child->shutdown = {sources_.daemon.shutdown_timeout};
        if (size_of(*root_->entry->child) <= bounds::children) return root_->entry->child;
        const auto instances = [](const TreeNode& node) {
            return node.entry->supervisor ? node.entry->supervisor->instances : 0;
        };
        const auto largest = std::max_element(nodes_.begin(), nodes_.end(),
                                              [&](auto& a, auto& b) { return instances(a) < instances(b); });
        diagnostics_.error(
            largest->entry->table->position_of("instances"),
            fmt::format("with its instances, the tree has more children than the limit of {}; start fewer",
                        bounds::children));
        return nullptr;
    }

    Sources& sources_;
    Diagnostics& diagnostics_;
    std::vector<TreeNode> nodes_;
    std::unordered_map<std::string_view, TreeNode*> by_name_;
    std::vector<std::string> names_;
    std::vector<std::string> misspelt_;  // children that a `children` list seems to have misspelt
    TreeNode* root_ = nullptr;
};

}  // namespace

spec::ChildPtr assemble(Sources& sources, Diagnostics& diagnostics) {
    return Assembler{sources, diagnostics}.assemble();
}

}  // namespace supd::config
