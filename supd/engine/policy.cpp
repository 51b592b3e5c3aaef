#include "supd/engine/policy.hpp"

#include <algorithm>
#include <csignal>

namespace supd::engine {

bool restarts_groups(spec::Strategy strategy) {
    return strategy == spec::Strategy::one_for_all || strategy == spec::Strategy::rest_for_one;
}

std::span<const NodeId> affected(spec::Strategy strategy, std::span<const NodeId> all, size_t crashed) {
    switch (strategy) {
    case spec::Strategy::one_for_one:
    case spec::Strategy::simple_one_for_one: return all.subspan(crashed, 1);
    case spec::Strategy::rest_for_one: return all.subspan(crashed);
    case spec::Strategy::one_for_all: return all;
    }
    return {};
}

bool is_shutdown_signal(int signal) { return signal == SIGTERM || signal == SIGINT || signal == SIGQUIT; }

bool is_recycled(const spec::Child& child, const ExitInfo& exit) {
    return child.worker && child.worker->recycle && exit.reason == ExitReason::finished;
}

bool needs_restart(const spec::Child& child, const ExitInfo& exit) {
    if (is_recycled(child, exit)) return true;
    switch (child.restart) {
    case spec::Restart::permanent: return child.autostart || is_failure(exit);
    case spec::Restart::transient: return is_abnormal(exit);
    case spec::Restart::temporary: return false;
    }
    return false;
}

bool always_runs(const spec::Child& child) {
    return child.restart == spec::Restart::permanent && child.autostart;
}

ExitReason classify_exit(const spec::Child& child, bool was_ready, int code, int signal) {
    const spec::Worker& worker = *child.worker;
    if (child.is_supervisor_process() && signal == 0) {
        if (!was_ready) return ExitReason::start_failed;
        return code == 1 ? ExitReason::gave_up : ExitReason::auto_shutdown;
    }
    if (!was_ready && worker.ready.kind != spec::Ready::Kind::exit) return ExitReason::before_ready;
    return signal == 0 && std::ranges::count(worker.success, code) > 0 ? ExitReason::finished
                                                                       : ExitReason::crashed;
}

Duration grace_period(const spec::Child& child) {
    return child.shutdown.brutal_kill ? spec::Shutdown{}.timeout : child.shutdown.timeout;
}

bool uses_notify_socket(const spec::Worker& worker) {
    return worker.ready.kind == spec::Ready::Kind::notify || worker.exec_context.watchdog != forever ||
           worker.exec_context.fd_store > 0;
}

bool has_checks(const spec::Worker& worker) {
    const bool has_condition =
        worker.ready.kind != spec::Ready::Kind::exec && worker.ready.kind != spec::Ready::Kind::exit;
    return has_condition || worker.health || uses_notify_socket(worker);
}

}  // namespace supd::engine
