#pragma once

#include "command.hpp"
#include "supd/spec/tree.hpp"

namespace supctl {

// An option is named after its key, with "-" for "_".
inline constexpr Parameter add_parameters[] = {
    {"SUPERVISOR", "", "Where it goes, last in the start order", Arity::one, Completion::supervisors},
    {"NAME", "", "Its name, which no other child has", Arity::one},
    {"--restart", "TYPE", "When it is restarted", Arity::at_most_one, Completion::choices,
     enum_names<spec::Restart>},
    {"--success", "CODE", "An exit code that is a normal exit (0); may be repeated", Arity::any},
    {"--shutdown", "DURATION", "How long it has to stop (5s), or brutal_kill or infinity"},
    {"--stop-signal", "SIGNAL", "What asks it to stop (TERM)", Arity::at_most_one, Completion::signals},
    {"--stop-command", "COMMAND", "What to run in place of that signal"},
    {"--ready", "HOW", "exec, notify, exit, fd:N, log:TEXT or a PROBE"},
    {"--start-timeout", "DURATION", "How long it has to be ready (60s), or infinity"},
    {"--health", "PROBE", "tcp:HOST:PORT, unix:PATH, http://URL or command:COMMAND"},
    {"--env", "NAME=VALUE", "A variable for it; may be repeated", Arity::any},
    {"--env-file", "FILE", "A dotenv file, read at each start", Arity::at_most_one, Completion::files},
    {"--directory", "DIRECTORY", "Its working directory (the same as supd's)", Arity::at_most_one,
     Completion::files},
    {"--user", "USER[:GROUP]", "Whom it runs as"},
    {"--listen", "ADDRESS", "A socket that supd holds for it; may be repeated", Arity::any},
    {"--links", "NAME", "A worker that it is linked to; may be repeated", Arity::any, Completion::workers},
    {"--monitors", "NAME", "A child that it monitors; may be repeated", Arity::any, Completion::children},
    {"--trap-exit", "", "It gets EXIT messages, and is not stopped with its links"},
    {"--significant", "", "Its exit counts for its supervisor's auto_shutdown"},
    {"--optional", "", "A failed first start is an ordinary crash"},
    {"--set", "'KEY = VALUE'", "Any other worker key, in TOML; may be repeated", Arity::any},
};

// The values of --env.
Result<> check_assignments(const std::vector<std::string>& assignments);

// The body of the worker's table, in TOML, from the options and the COMMAND of `supctl add`.
Result<std::string> worker_keys(const Invocation& invocation, const std::string& directory);

}  // namespace supctl
