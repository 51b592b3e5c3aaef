#pragma once

#include "section_reader.hpp"

namespace supd::importer {

// From [unix_http_server] to the socket's path and the keys of [daemon], if supd runs as supervisord. Returns
// the URL that supervisord would give its programs, which is empty if the file has no server.
std::string import_socket_section(Ini& ini, const Variables& environment, TreeFileBuilder& builder,
                                  Table& daemon);

}  // namespace supd::importer
