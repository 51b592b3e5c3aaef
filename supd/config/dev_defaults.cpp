#include "dev_defaults.hpp"

namespace supd::config {

spec::Daemon dev_daemon() { return {.log_format = spec::LogFormat::pretty}; }

spec::Supervisor dev_supervisor() { return {.intensity = spec::unlimited, .backoff = {.max = 2s}}; }

void add_dev_defaults(ParsedChild& worker) {
    if (!worker.has("optional")) worker.child.optional = true;
    if (!worker.has("keep_trying")) worker.worker.keep_trying = true;
    // A terminal would undo these two settings.
    spec::ExecContext& exec = worker.worker.exec_context;
    const bool has_own_streams =
        exec.output.kind == spec::Output::Kind::inherit || (worker.has("stdin") && !exec.stdin_open);
    if (!worker.has("tty")) exec.tty = !has_own_streams;
}

}  // namespace supd::config
