#pragma once

#include "program.hpp"
#include "supd/import/names.hpp"

namespace supd::importer {

// Called for each process of an [eventlistener:NAME], which is otherwise translated as a program is. It reads
// the keys that only a listener has, and returns the words of the worker's command.
std::vector<std::string> import_listener(SectionReader& reader, Table& worker, const ProcessName& process,
                                         const GlobalSettings& globals, std::vector<std::string> command);

}  // namespace supd::importer
