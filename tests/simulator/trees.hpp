#pragma once

#include <string>
#include <vector>

#include "dice.hpp"
#include "supd/spec/tree.hpp"

namespace supd::simulator {

// A random tree file, which can be edited at random too. Each of its trees would settle if nothing failed.
class RandomTree {
public:
    explicit RandomTree(Dice& dice);

    spec::ChildPtr build();
    void edit();
    void edit_pools();  // changes the command of some of their workers

    // For `add`. Its name is one of a few, which edits use too.
    spec::ChildPtr extra_worker(const std::string& partner);

private:
    struct Draft {
        spec::Child child;
        bool is_worker = false;
        spec::Worker worker;
        spec::Supervisor rules;
        std::vector<Draft> children;
    };

    Draft draft(int depth);
    void roll_policy(Draft& draft);
    void roll_worker(spec::Worker& worker);
    void roll_job(spec::Worker& worker);
    void roll_rules(spec::Supervisor& rules);
    void roll_links(spec::Worker& worker);
    void edit_children(Draft& supervisor);
    void insert_anywhere(Draft draft);
    std::vector<Draft*> all();
    std::string extra_name();
    spec::ChildPtr build(const Draft& draft, const Draft* parent, const std::vector<Draft*>& everyone);

    Dice& dice_;
    Draft root_;
    uint32_t names_ = 0;
};

// The tree in words, a child to a line.
std::string outline(const spec::Child& child, size_t depth = 0);

}  // namespace supd::simulator
