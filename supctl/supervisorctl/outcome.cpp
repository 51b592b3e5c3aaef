#include "outcome.hpp"

#include "supd/base/text.hpp"

namespace supctl::supervisorctl {
namespace {

std::string_view words_for(Fault fault) {
    switch (fault) {
    case Fault::no_such_process: return "no such process";
    case Fault::no_such_file: return "no such file";
    case Fault::not_executable: return "file is not executable";
    case Fault::already_started: return "already started";
    case Fault::spawn_error: return "spawn error";
    case Fault::abnormal_termination: return "abnormal termination";
    case Fault::not_running: return "not running";
    case Fault::bad_signal: return "bad signal name";
    case Fault::none:
    case Fault::failed: break;
    }
    return "failed";
}

}  // namespace

void report(Session& session, const Outcome& outcome, std::string_view success, Fault harmless) {
    const Fault fault = outcome.fault;
    if (fault == Fault::none) return Session::say(fmt::format("{}: {}", outcome.process.full(), success));
    Session::say(fmt::format("{}: ERROR ({})", outcome.process.full(),
                             outcome.refusal.empty() ? words_for(fault) : printable(outcome.refusal)));
    const bool is_dead =
        fault == Fault::spawn_error || fault == Fault::abnormal_termination || fault == Fault::not_running;
    if (fault != harmless) session.set_exit(is_dead ? Exit::not_running : Exit::failure);
}

}  // namespace supctl::supervisorctl
