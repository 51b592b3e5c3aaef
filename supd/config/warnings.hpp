#pragma once

#include "sources.hpp"
#include "supd/config/config.hpp"

// Settings that are valid, but cannot work or are probably a mistake. The sources must have been assembled
// without an error.
namespace supd::config {

// Reports all of them.
void add_warnings(const Sources& sources, const spec::Child& root, const Environment& environment,
                  const Options& options, Diagnostics& diagnostics);

// Text that is written as if it were expanded, and is not.
void warn_of_literal_text(const TomlNode& document, const Disabled& disabled, const Environment& environment,
                          Diagnostics& diagnostics);

// The users, directories and programs that one instance of a worker needs, and that this machine lacks.
// `search_path` is its PATH, if that is known.
std::vector<Problem> missing_on_this_machine(const spec::Child& worker, std::string_view instance,
                                             const std::optional<std::string>& search_path);

// The same for the keys of [daemon].
std::vector<Problem> missing_on_this_machine(const spec::Daemon& daemon, const std::string& search_path);

// Whether a worker with this `user` may send commands to a supd that runs as the caller does.
bool may_command_supd(const std::string& user);

}  // namespace supd::config
