#pragma once

#include <memory>
#include <string>
#include <vector>

#include "supd/control/server.hpp"
#include "supd/logs/recent_output.hpp"
#include "supd/report/event.hpp"

// Lines of output and supd's own lines, as the items of a `logs` request.
namespace supd::daemon {

struct LogItem {
    logs::WallTime time;
    std::string json;
};

// It refers to the event's name.
logs::Topic topic_of(const report::Event& event);

std::string log_item(const logs::Line& line);
std::string log_item(report::WallTime time, const report::Event& event);
std::string log_item(const logs::Notice& notice);

// The last `count` of the lines and the others, merged by time.
std::unique_ptr<control::PastItems> past_log_items(logs::Replay lines, std::vector<LogItem> others,
                                                   size_t count);

}  // namespace supd::daemon
