#pragma once

#include "session.hpp"

namespace supctl::supervisorctl {

// Runs one line, as typed at the prompt. Returns false after `quit`.
bool run_line(Session& session, std::string_view line);

// Prints the line, and then the command's help.
Result<> refuse_usage(Session& session, std::string_view command, std::string_view line,
                      Exit exit = Exit::failure);

bool has_all(const Words& names);

// A command prints its own lines. It returns only the errors that end it, which `run_line` prints.

// status_commands.cpp
Result<> run_status(Session& session, const Words& names);
Result<> run_pid(Session& session, const Words& names);

// process_commands.cpp
Result<> run_start(Session& session, const Words& names);
Result<> run_stop(Session& session, const Words& names);
Result<> run_restart(Session& session, const Words& names);
Result<> run_signal(Session& session, const Words& words);

// group_commands.cpp
Result<> run_reread(Session& session, const Words&);
Result<> run_update(Session& session, const Words& names);
Result<> run_add(Session& session, const Words& names);
Result<> run_remove(Session& session, const Words& names);
Result<> run_avail(Session& session, const Words&);

// daemon_commands.cpp
Result<> run_reload(Session& session, const Words&);
Result<> run_shutdown(Session& session, const Words&);
Result<> run_version(Session& session, const Words&);

// log_commands.cpp
Result<> run_tail(Session& session, const Words& words);
Result<> run_maintail(Session& session, const Words& words);
Result<> run_clear(Session& session, const Words& names);

}  // namespace supctl::supervisorctl
