#pragma once

#include "program.hpp"

namespace supd::importer {

// From [supervisord] and [unix_http_server] to the keys of [daemon] and of `defaults`. The caller writes the
// environment, and the SUPERVISOR_* variables.
GlobalSettings import_daemon_section(Ini& ini, TreeFileBuilder& builder, Table& defaults);

}  // namespace supd::importer
