#include "assembly.hpp"

#include <unordered_map>

#include "supd/base/bounds.hpp"

namespace supd::config {
namespace {

class Assembler {
public:
    Assembler(Sources& sources, Report& report) : sources_(sources), report_(report) {}

    spec::ChildPtr assemble() {
        add_missing_root();
        index_names();
        if (!sources_.is_whole) return nullptr;
        root_ = by_name_.at("root");
        for (Member& member : members_) adopt_listed(member);
        adopt_unlisted();
        descend(*root_, 0, false);
        for (Member& member : members_) {
            if (!member.is_reached) check_for_cycle(member);
            check_pool(member);
            check_significance(member);
            check_peers(*member.entry);
        }
        return report_.errors() == 0 ? join_members() : nullptr;
    }

private:
    struct Member {
        Entry* entry = nullptr;
        Member* parent = nullptr;
        Position listed_at;
        std::vector<Member*> children;
        bool is_reached = false;
        const Member* climbed_from = nullptr;
    };

    void add_missing_root() {
        const auto is_root = [](const Entry& entry) { return entry.name() == "root" && entry.supervisor; };
        if (std::any_of(sources_.entries.begin(), sources_.entries.end(), is_root)) return;
        Entry root{&sources_.documents.emplace_back(), std::make_shared<spec::Child>(spec::Child{"root"}),
                   std::make_shared<spec::Supervisor>()};
        root.child->supervisor = root.supervisor;
        sources_.entries.push_back(std::move(root));
    }

    void index_names() {
        members_.reserve(sources_.entries.size());
        for (Entry& entry : sources_.entries) {
            const Position at = entry.table->key_position;
            if (const auto problem = spec::name_problem(entry.name())) {
                report_.error(at, fmt::format(R"("{}" cannot be a name, as {}; choose another)", entry.name(),
                                              *problem));
            }
            if (entry.name() == "root" && !entry.supervisor) {
                report_.error(at, "root is the name of the top supervisor; choose another for this worker");
            } else if (const auto [known, is_new] = by_name_.emplace(entry.name(), nullptr); is_new) {
                known->second = &members_.emplace_back(Member{&entry});
            } else {
                report_.error(
                    at,
                    fmt::format(
                        "the name {} is taken, at {}; names are unique across the tree, so choose another",
                        entry.name(), report_.place(known->second->entry->table->key_position)));
            }
        }
    }

    std::optional<std::string> likely_name(const std::string& name) {
        if (!report_.wants_suggestions()) return std::nullopt;
        if (names_.empty()) {
            for (const Member& member : members_) {
                if (&member != root_) names_.push_back(member.entry->name());
            }
        }
        return closest(name, names_);
    }

    void adopt_listed(Member& parent) {
        for (const auto& [name, at] : parent.entry->children) {
            const auto found = by_name_.find(name);
            if (found == by_name_.end()) {
                report_missing(parent, name, at);
            } else if (Member& child = *found->second; &child == root_) {
                report_.error(
                    at,
                    "root is the top of the tree, so listing it as a child makes a cycle; remove it here");
            } else if (child.parent == &parent) {
                report_.error(at, fmt::format("{} lists {} twice; remove one", parent.entry->name(), name));
            } else if (child.parent) {
                report_.error(at,
                              fmt::format("{} is already a child of {}, at {}; a child has one supervisor, "
                                          "so remove one of the two",
                                          name, child.parent->entry->name(), report_.place(child.listed_at)));
            } else {
                adopt(parent, child, at);
            }
        }
    }

    void report_missing(const Member& parent, const std::string& name, Position at) {
        const std::optional<std::string> meant = likely_name(name);
        if (meant) misspelt_.push_back(*meant);
        report_.error(at,
                      fmt::format(R"({} lists "{}", but there is no worker or supervisor of that name; {})",
                                  parent.entry->name(), name,
                                  meant ? fmt::format(R"(did you mean "{}"?)", *meant)
                                        : fmt::format("add [worker.{}], or remove it here", name)));
    }

    static void adopt(Member& parent, Member& child, Position at) {
        child.parent = &parent;
        child.listed_at = at;
        parent.children.push_back(&child);
    }

    void adopt_unlisted() {
        const bool root_lists = root_->entry->table->find("children") != nullptr;
        const bool has_unread_list = std::any_of(members_.begin(), members_.end(), [](const Member& member) {
            return member.entry->supervisor && !member.entry->is_sound && member.entry->children.empty();
        });
        for (Member& member : members_) {
            if (member.parent || &member == root_) continue;
            const Entry& entry = *member.entry;
            if (has_unread_list ||
                std::find(misspelt_.begin(), misspelt_.end(), entry.name()) != misspelt_.end())
                continue;
            if (!root_lists) {
                adopt(*root_, member, entry.table->key_position);
            } else {
                report_.error(
                    entry.table->key_position,
                    fmt::format(
                        R"(no supervisor lists {0}, so it would never run; add "{0}" to the children of root or another supervisor)",
                        entry.name()));
            }
        }
    }

    void descend(Member& member, size_t depth, bool is_in_pool) {
        member.is_reached = true;
        const Entry& entry = *member.entry;
        if (entry.instance_use && !is_in_pool) {
            report_.error(
                entry.instance_use->position,
                fmt::format(
                    R"({} uses ${{instance:id}}, but {} is in no pool; put it below a supervisor with strategy = "simple_one_for_one", or write $${{instance:id}} for the text itself)",
                    entry.instance_use->name, entry.name()));
        }
        if (entry.supervisor && depth > bounds::nesting) {
            report_.error(entry.table->key_position,
                          fmt::format("supervisors nest deeper than the limit of {}; flatten the tree",
                                      bounds::nesting));
            return;
        }
        // A table with an error may have been meant for a pool.
        const bool may_be_pool = entry.child->is_pool() || (!entry.is_sound && entry.table->find("strategy"));
        for (Member* child : member.children) descend(*child, depth + 1, is_in_pool || may_be_pool);
    }

    void check_for_cycle(Member& start) {
        Member* member = &start;
        for (; member && !member->climbed_from; member = member->parent) member->climbed_from = &start;
        if (!member || member->climbed_from != &start) return;
        std::vector<std::string> cycle{member->entry->name()};
        for (const Member* above = member->parent; above != member; above = above->parent)
            cycle.push_back(above->entry->name());
        cycle.push_back(cycle.front());
        std::reverse(cycle.begin(), cycle.end());
        report_.error(member->listed_at,
                      fmt::format("{} would supervise itself, in the cycle {}; remove it here", cycle.front(),
                                  join(cycle, " -> ")));
    }

    void check_pool(const Member& member) {
        const Entry& entry = *member.entry;
        const size_t count = std::max(entry.children.size(), member.children.size());
        if (!entry.child->is_pool() || !entry.is_sound || count == 1) return;
        report_.error(
            entry.table->position_of("children"),
            fmt::format(
                "a pool has exactly one child, the template of its instances, but {} has {}; {}",
                entry.name(), count,
                count == 0 ? R"(add children = ["NAME"])" : "put them below one supervisor, and list that"));
    }

    void check_significance(const Member& member) {
        if (!member.entry->child->significant || !member.parent) return;
        const Entry& parent = *member.parent->entry;
        if (!parent.is_sound || parent.supervisor->auto_shutdown != spec::AutoShutdown::never) return;
        report_.error(
            member.entry->table->position_of("significant"),
            fmt::format(
                R"({} is significant, but its supervisor never shuts down by itself; set auto_shutdown = "any_significant" or "all_significant" in [supervisor.{}])",
                member.entry->name(), parent.name()));
    }

    void check_peers(const Entry& entry) {
        if (!entry.child->worker) return;
        for (const std::string& name : entry.child->worker->links) check_peer(entry, "links", name);
        for (const std::string& name : entry.child->worker->monitors) check_peer(entry, "monitors", name);
    }

    void check_peer(const Entry& entry, std::string_view key, const std::string& name) {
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
        report_.error(entry.table->position_of(key),
                      fmt::format(R"({} has "{}" in its {}, but {})", entry.name(), name, key, problem));
    }

    spec::ChildPtr join_members() {
        for (const Member& member : members_) {
            for (const Member* child : member.children)
                member.entry->supervisor->children.push_back(child->entry->child);
        }
        root_->entry->child->shutdown = {sources_.daemon.shutdown_timeout};
        if (size_of(*root_->entry->child) <= bounds::children) return root_->entry->child;
        const auto instances = [](const Member& member) {
            return member.entry->supervisor ? member.entry->supervisor->instances : 0;
        };
        const auto largest = std::max_element(members_.begin(), members_.end(),
                                              [&](auto& a, auto& b) { return instances(a) < instances(b); });
        report_.error(
            largest->entry->table->position_of("instances"),
            fmt::format("with its instances, the tree has more children than the limit of {}; start fewer",
                        bounds::children));
        return nullptr;
    }

    Sources& sources_;
    Report& report_;
    std::vector<Member> members_;
    std::unordered_map<std::string_view, Member*> by_name_;
    std::vector<std::string> names_;
    std::vector<std::string> misspelt_;  // children that a list seems to mean
    Member* root_ = nullptr;
};

}  // namespace

spec::ChildPtr assemble(Sources& sources, Report& report) { return Assembler{sources, report}.assemble(); }

}  // namespace supd::config
