#pragma once

#include "keys.hpp"

// What `supd --dev` gives the keys that the file leaves out.
namespace supd::config {

spec::Daemon dev_daemon();
spec::Supervisor dev_supervisor();

// Once the worker's keys, and those of [defaults], have been read.
void add_dev_defaults(ParsedChild& worker);

}  // namespace supd::config
