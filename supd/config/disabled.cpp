#include "disabled.hpp"

#include <algorithm>
#include <unordered_map>

#include "keys.hpp"

namespace supd::config {
namespace {

// Reads single keys ahead of their turn, and reports no error.
class Preview {
public:
    explicit Preview(const Environment& environment) : context_{ignored_, &environment} {}

    void read(const TomlNode& table, std::string_view key, KeyTable keys, ParsedChild& parsed) {
        const TomlNode* member = table.find(key);
        if (member == nullptr) return;
        const Value value{*member, context_};
        value.try_read([&] { read_key(keys, value, parsed); });
    }

    bool is_enabled(const ChildTable& table) {
        if (table.node->key == "root") return true;
        if (!table.node->find("enabled")) return table.is_enabled_by_default;
        ParsedChild parsed;
        read(*table.node, "enabled", child_keys(), parsed);
        return parsed.enabled;
    }

private:
    Diagnostics ignored_;
    ReadContext context_;
};

class Spread {
public:
    Spread(const std::vector<ChildTable>& tables, Preview& preview) {
        for (const ChildTable& table : tables) {
            Name& name = names_[table.node->key];
            name.tables.push_back(table.node);
            ++name.tables_left;
            if (table.is_supervisor) add_supervisor(*table.node, preview);
        }
    }

    Disabled from(std::vector<const TomlNode*> pending) {
        Disabled disabled;
        while (!pending.empty()) {
            const TomlNode* table = pending.back();
            pending.pop_back();
            if (table->key == "root" || !disabled.tables.insert(table).second) continue;
            for (Name* child : children_[table]) {
                if (--child->listers_left == 0) std::ranges::copy(child->tables, std::back_inserter(pending));
            }
            Name& name = names_[table->key];
            if (--name.tables_left > 0) continue;
            disabled.names.insert(table->key);
            for (const TomlNode* pool : name.pools) {
                if (--templates_left_[pool] == 0) pending.push_back(pool);
            }
        }
        return disabled;
    }

private:
    struct Name {
        std::vector<const TomlNode*> tables;
        std::vector<const TomlNode*> pools;  // that list it
        size_t tables_left = 0;
        size_t listers_left = 0;
    };

    void add_supervisor(const TomlNode& table, Preview& preview) {
        ParsedChild parsed;
        preview.read(table, "children", supervisor_keys(), parsed);
        preview.read(table, "strategy", supervisor_keys(), parsed);
        for (const NameAtPosition& listed : parsed.children) {
            Name& child = names_[listed.name];
            children_[&table].push_back(&child);
            ++child.listers_left;
            if (!parsed.supervisor.is_pool()) continue;
            child.pools.push_back(&table);
            ++templates_left_[&table];
        }
    }

    std::unordered_map<std::string, Name> names_;
    std::unordered_map<const TomlNode*, std::vector<Name*>> children_;
    std::unordered_map<const TomlNode*, size_t> templates_left_;
};

}  // namespace

Disabled find_disabled(const std::vector<ChildTable>& tables, const Environment& environment) {
    Preview preview{environment};
    std::vector<const TomlNode*> switched_off;
    for (const ChildTable& table : tables) {
        if (!preview.is_enabled(table)) switched_off.push_back(table.node);
    }
    return switched_off.empty() ? Disabled{} : Spread{tables, preview}.from(std::move(switched_off));
}

}  // namespace supd::config
