#pragma once

#include "program.hpp"
#include "supd/import/names.hpp"

namespace supd::importer {

// Writes the worker's `command`. `directory` is the program's own, or empty.
void import_command(SectionReader& reader, Table& worker, const ProcessName& process,
                    const std::string& directory, const GlobalSettings& globals);

}  // namespace supd::importer
