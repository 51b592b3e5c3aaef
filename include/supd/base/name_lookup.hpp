#pragma once

namespace supd {

// Call once, before any user, group or host is looked up.
void configure_name_lookup();

}  // namespace supd
