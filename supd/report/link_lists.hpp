#pragma once

#include <map>
#include <vector>

#include "supd/engine/query.hpp"

namespace supd::report {

// The `links` and `monitors` of the workers in one reply to `status`. If many of them would each list the
// same many instances, they list those instances' pool, which keeps the reply in proportion to the tree.
class LinkLists {
public:
    struct Lists {
        std::vector<engine::NodeId> links;
        std::vector<engine::NodeId> monitors;
        bool is_abridged = false;
    };

    LinkLists(const engine::State& state, engine::NodeId top);

    Lists of(engine::NodeId child) const;

private:
    bool has_any() const {
        return !state_.link_edges.empty() || !state_.user_links.empty() || !state_.owners.by_instance.empty();
    }
    bool is_abridged(engine::NodeRange range) const;

    const engine::State& state_;
    std::map<std::pair<const engine::NodeId*, size_t>, size_t> times_listed_;  // of each long range
};

}  // namespace supd::report
