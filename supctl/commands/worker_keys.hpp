#pragma once

#include "command.hpp"

namespace supctl {

inline constexpr std::string_view restart_types[] = {"permanent", "transient", "temporary"};

// An option is named after its key, with "-" for "_".
inline constexpr Parameter add_parameters[] = {
    {"SUPERVISOR", "", "Where it goes, last in the start order", Count::one, Offer::supervisors},
    {"NAME", "", "Its name, which no other child has", Count::one},
    {"--restart", "TYPE", "When it is restarted", Count::at_most_one, Offer::choices, restart_types},
    {"--success", "CODE", "An exit code that is a normal end (0); may be repeated", Count::any},
    {"--shutdown", "DURATION", "How long it has to stop (5s), or brutal_kill or infinity"},
    {"--stop-signal", "SIGNAL", "What asks it to stop (TERM)", Count::at_most_one, Offer::signals},
    {"--stop-command", "COMMAND", "What to run in place of that signal"},
    {"--ready", "HOW", "exec, notify, exit, fd:N, log:TEXT or a PROBE"},
    {"--start-timeout", "DURATION", "How long it has to be ready (60s), or infinity"},
    {"--health", "PROBE", "tcp:HOST:PORT, unix:PATH, http://URL or command:COMMAND"},
    {"--env", "NAME=VALUE", "A variable for it; may be repeated", Count::any},
    {"--env-file", "FILE", "A dotenv file, read at each start", Count::at_most_one, Offer::files},
    {"--directory", "FOLDER", "Where it runs (supd's own folder)", Count::at_most_one, Offer::files},
    {"--user", "USER[:GROUP]", "Whom it runs as"},
    {"--listen", "ADDRESS", "A socket that supd holds for it; may be repeated", Count::any},
    {"--links", "NAME", "A worker that it is linked to; may be repeated", Count::any, Offer::workers},
    {"--monitors", "NAME", "A child that it monitors; may be repeated", Count::any, Offer::children},
    {"--trap-exit", "", "It gets EXIT messages, and is not stopped with its links"},
    {"--significant", "", "Its end counts for its supervisor's auto_shutdown"},
    {"--optional", "", "A failed first start is an ordinary crash"},
    {"--set", "'KEY = VALUE'", "Any other worker key, in TOML; may be repeated", Count::any},
};

// The body of the worker's table that a call of `add` describes, as TOML.
Result<std::string> worker_keys(const Call& call, const std::string& directory);

}  // namespace supctl
