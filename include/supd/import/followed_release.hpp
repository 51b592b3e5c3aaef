#pragma once

#include <string_view>

namespace supd::importer {

// Scripts compare what `supervisord -v` and `supervisorctl version` print with supervisord's releases.
inline constexpr std::string_view followed_release = "4.2.5";

}  // namespace supd::importer
