#pragma once

#include <string>
#include <vector>

#include "session.hpp"

namespace supctl::supervisorctl {

enum class Fault : uint8_t {
    none,
    no_such_process,
    no_such_file,
    not_executable,
    already_started,
    spawn_error,
    abnormal_termination,
    not_running,
    bad_signal,
    failed,
};

// What a command has done to one process.
struct Outcome {
    ProcessName process;
    Fault fault = Fault::none;
    std::string refusal;  // supd's own words for `failed`
};

using Outcomes = std::vector<Outcome>;

// Prints "NAME: started" or "NAME: ERROR (...)", and sets the exit status unless the fault is `harmless`.
void report(Session& session, const Outcome& outcome, std::string_view success, Fault harmless = Fault::none);

}  // namespace supctl::supervisorctl
