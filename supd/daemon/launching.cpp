#include "launching.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "supd/engine/query.hpp"
#include "supd/protocol/socket_paths.hpp"

namespace supd::daemon {
namespace {

Result<process::Launch> launch_beside(const Host& host, const engine::Node& node) {
    const std::string_view instance = engine::instance_id(node);
    std::vector<process::Variable> variables{{"SUPD_NAME", node.name}};
    if (!host.setting.socket.empty()) variables.push_back({"SUPD_SOCKET", host.setting.socket});
    if (!instance.empty()) variables.push_back({"SUPD_INSTANCE", std::string{instance}});
    return process::launch_in(node.spec->worker->exec_context, instance, variables);
}

void run_supd(const Host& host, const engine::Node& node, process::Launch& launch) {
    const Setting& setting = host.setting;
    launch.program = ::access(running_program, X_OK) == 0 ? running_program : setting.program;
    launch.argv = {setting.program, "--socket", protocol::child_socket(node.name),
                   spec::for_instance(node.spec->worker->exec_context.tree_file, engine::instance_id(node))};
    launch.set_env(branch_variable, setting.branch + node.name + "/");
    launch.set_env(log_format_variable, name_of(setting.log_format.value_or(host.tree.daemon.log_format)));
}

struct OutputTarget {
    int fd = -1;  // none for /dev/null
    logs::StreamId stream = 0;
};

Result<OutputTarget> open_destination(const Host& host, const engine::Node& worker, spec::Output output,
                                      int standard, LentEnds& lent) {
    if (output.kind == spec::Output::Kind::null) return OutputTarget{};
    if (output.kind == spec::Output::Kind::inherit) return OutputTarget{standard};
    output.path = spec::for_instance(output.path, engine::instance_id(worker));
    const auto same_as_ours = standard == STDOUT_FILENO ? logs::Standard::out : logs::Standard::error;
    auto opened = worker.spec->is_supervisor_process()
                      ? host.logs.open_pass_through(worker.name, same_as_ours)
                      : host.logs.open(worker.name, output);
    if (!opened) return opened.error();
    return OutputTarget{lent.emplace_back(std::move(opened->write_end)).get(), opened->id};
}

}  // namespace

Result<process::Launch> launch_of_worker(const Host& host, engine::NodeId id) {
    const engine::Node& node = host.state.nodes[id];
    Result<process::Launch> launch = launch_beside(host, node);
    if (!launch) return launch;
    launch->parent_death_signal = node.spec->shutdown.brutal_kill ? SIGKILL : node.spec->worker->stop_signal;
    if (node.spec->is_supervisor_process()) {
        run_supd(host, node, *launch);
    } else {
        launch->argv = spec::arguments_of(node.spec->command, engine::instance_id(node),
                                          engine::instance_args(host.state, id));
    }
    return launch;
}

Result<process::Launch> launch_of_errand(const Host& host, const engine::Node& worker,
                                         const spec::Command& command) {
    Result<process::Launch> launch = launch_beside(host, worker);
    if (!launch) return launch;
    launch->argv = spec::arguments_of(command, engine::instance_id(worker));
    launch->set_env("SUPD_PID", std::to_string(worker.pid));
    return launch;
}

Result<OutputStreams> connect_output(const Host& host, const engine::Node& worker, process::Launch& launch,
                                     LentEnds& lent) {
    const spec::ExecContext& exec_context = worker.spec->worker->exec_context;
    const Result<OutputTarget> out = open_destination(host, worker, exec_context.output, STDOUT_FILENO, lent);
    if (!out) return out.error();
    const bool apart = exec_context.error_output || worker.spec->is_supervisor_process() ||
                       exec_context.output.kind == spec::Output::Kind::inherit;
    const Result<OutputTarget> error =
        apart ? open_destination(host, worker, exec_context.error_output.value_or(exec_context.output),
                                 STDERR_FILENO, lent)
              : OutputTarget{out->fd};
    if (!error) return error.error();
    if (out->fd >= 0) launch.descriptors.push_back({STDOUT_FILENO, out->fd});
    if (error->fd >= 0) launch.descriptors.push_back({STDERR_FILENO, error->fd});
    return OutputStreams{out->stream, error->stream};
}

Result<UniqueFd> connect_input(int number, process::Launch& launch, LentEnds& lent) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) < 0) return errno_error("cannot make a pipe");
    ::fchmod(ends[0], 0644);  // so that any user can open it by name, as /dev/stdin or /dev/fd/N
    ::fcntl(ends[1], F_SETFL, O_NONBLOCK);
    launch.descriptors.push_back({number, lent.emplace_back(ends[0]).get()});
    return UniqueFd{ends[1]};
}

}  // namespace supd::daemon
