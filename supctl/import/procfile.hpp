#pragma once

#include "draft.hpp"
#include "source.hpp"

namespace supd::importer {

void import_procfile(const Source& source, Draft& draft);

}  // namespace supd::importer
