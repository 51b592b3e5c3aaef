#pragma once

#include <string_view>

#include "supd/base/result.hpp"
#include "supd/spec/schedule.hpp"

namespace supd::config {

// Five fields as in crontab(5), or a word such as "@daily".
Result<spec::CronTimes> parse_cron_line(std::string_view line);

}  // namespace supd::config
