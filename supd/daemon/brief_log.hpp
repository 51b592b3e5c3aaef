#pragma once

#include <string>
#include <vector>

#include "supd/logs/line.hpp"
#include "supd/report/event.hpp"

namespace supd::daemon {

// supd's own lines in the pretty format, where they stand among the output that a person is reading. It
// leaves out each line that another one implies.
class BriefLog {
public:
    void begin_tree() { is_tree_starting_ = true; }

    // The result refers to the event's name.
    logs::BriefLine line_of(const engine::Note& note, const report::Event& event, bool is_root);

private:
    bool is_tree_starting_ = false;
    std::vector<std::string> started_;  // with the tree, and not yet mentioned
};

}  // namespace supd::daemon
