#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/import/names.hpp"

namespace supd::importer {

// What a supervisord.conf says of a process, and its tree does not keep.
struct ListedProcess {
    ProcessName name;
    int64_t group_priority = 0;
    int64_t priority = 0;
    bool autostart = true;
};

// In start order.
Result<std::vector<ListedProcess>> list_processes(const std::string& file);

}  // namespace supd::importer
