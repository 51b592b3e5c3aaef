#pragma once

#include <optional>
#include <string>

#include "outcome.hpp"

namespace supctl::supervisorctl {

// Why a process's program cannot be run, in supervisord's words.
struct ProgramProblem {
    Fault fault = Fault::none;  // of a start
    std::string description;
};

// `reason` is that of a run's end.
std::optional<ProgramProblem> missing_program_in(std::string_view reason);

// Looks for programs as a start would.
class ProgramFinder {
public:
    explicit ProgramFinder(Session& session) : session_(session) {}

    // It reports nothing unless it is sure.
    std::optional<ProgramProblem> check(const Process& process, const Settings& settings);

private:
    Session& session_;
    // supd forks to tell a worker's PATH, so the processes of one program share an answer.
    std::map<Words, std::vector<std::string>> candidates_;
};

}  // namespace supctl::supervisorctl
