#pragma once

#include "program.hpp"

namespace supd::importer {

// From stdout_logfile, stderr_logfile and the keys that go with them, to `output` and `stderr`.
void carry_output(Settings& settings, Table& worker, const Common& common);

}  // namespace supd::importer
