#pragma once

#include "groups.hpp"

namespace supd::importer {

// Writes the keys of the worker for one process of a [program:NAME] or an [eventlistener:NAME].
void import_process(Ini& ini, const Process& process, const GlobalSettings& globals, TreeFileBuilder& builder,
                    Table& worker);

}  // namespace supd::importer
