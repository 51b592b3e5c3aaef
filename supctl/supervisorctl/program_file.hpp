#pragma once

#include <optional>
#include <string>

#include "session.hpp"

namespace supctl::supervisorctl {

// Why a process's program cannot be run, in supervisord's words.
struct ProgramProblem {
    bool is_missing = false;  // else it is there, but cannot be executed
    std::string description;
};

// `reason` is that of a run's end.
std::optional<ProgramProblem> missing_program_in(std::string_view reason);

// Looks for the program as a start would. It reports nothing unless it is sure.
std::optional<ProgramProblem> check_program(Session& session, const Process& process,
                                            const Settings& settings);

}  // namespace supctl::supervisorctl
