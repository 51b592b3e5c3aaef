#pragma once

#include "program.hpp"

namespace supd::importer {

// From stdout_logfile, stderr_logfile and the keys that go with them, to `output` and `stderr`.
void import_output(SectionReader& reader, Table& worker, const GlobalSettings& globals);

}  // namespace supd::importer
