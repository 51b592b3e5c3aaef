#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include "complain.hpp"
#include "daemon.hpp"
#include "supd/base/name_lookup.hpp"
#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/process/leftovers.hpp"
#include "supd/process/second_thread.hpp"
#include "supd/process/standard_streams.hpp"
#include "supd/protocol/socket.hpp"
#include "supd/protocol/socket_paths.hpp"
#include "terminal.hpp"

namespace supd::daemon {
namespace {

// Symbolic links stay, so that a reload or an upgrade follows one that has been pointed elsewhere.
std::string absolute(const std::string& path) {
    if (path.empty() || path.starts_with('/')) return path;
    return protocol::real_path(".") + "/" + (path.starts_with("./") ? path.substr(2) : path);
}

Result<std::string> tree_file(const std::string& given) {
    if (!given.empty()) return given;
    for (const char* usual : {"supd.toml", "/etc/supd/supd.toml"}) {
        if (::access(usual, F_OK) == 0) return std::string{usual};
    }
    return failure(
        "there is no ./supd.toml or /etc/supd/supd.toml. Name a tree file, or write one; the smallest is\n\n"
        "    [worker.app]\n    command = \"sleep 1000\"\n\nSee also supd --help.");
}

// Prints what is wrong with it.
config::Loaded load_and_report(const std::string& file, bool warn) {
    config::Loaded loaded = config::load(file, {.warn = warn, .pipes = Pipes::allowed});
    std::ignore = write_all(STDERR_FILENO, loaded.report);
    return loaded;
}

Setting setting_of(const Call& call) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives this pointer as a number
    const std::string_view executed = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
    const bool is_child = executed == running_program;
    if (is_child) ::prctl(PR_SET_NAME, "supd");
    Setting setting{.program = absolute(is_child ? call.argv[0] : std::string{executed}),
                    .command = call.command,
                    .original_limit = process::raise_descriptor_limit(),
                    .had_terminal = has_terminal(),
                    .branch = std::string{variable(branch_variable)}};
    for (const auto format : {spec::LogFormat::text, spec::LogFormat::json, spec::LogFormat::raw}) {
        if (variable(log_format_variable) == name_of(format)) setting.log_format = format;
    }
    return setting;
}

std::string socket_asked_for(const Call& call) {
    const bool is_worker = !variable("SUPD_NAME").empty();
    const std::string socket =
        !call.socket.empty() || is_worker ? call.socket : std::string{variable("SUPD_SOCKET")};
    return protocol::is_abstract(socket) ? socket : absolute(socket);
}

// A supervisor process shares the outermost's, whose successor can then find what any of them has left.
uint32_t socket_hash_of(const Setting& setting) {
    if (!setting.branch.empty()) {
        const auto number = parse_number<uint64_t>(variable(std::string{process::tag_variable}.c_str()));
        if (const auto mark = process::FamilyTag::decode(number.value_or(0)))
            return mark->daemon_id.socket_hash;
    }
    const bool has_file = !setting.socket.empty() && !protocol::is_abstract(setting.socket);
    return process::DaemonId::for_socket(has_file ? protocol::real_path(setting.socket) : setting.socket)
        .socket_hash;
}

// Even with no stale socket, which a start script may have removed. An abstract one never leaves a trace.
void clear_after_predecessor(const Setting& setting, const control::Listener& listener,
                             std::vector<std::string>& remarks) {
    const size_t count = process::clear_leftovers(setting.daemon_id(), listener.replaced_stale_socket()
                                                                           ? process::SearchDepth::thorough
                                                                           : process::SearchDepth::quick);
    if (count == 0) return;
    remarks.push_back(fmt::format("the last supd on this socket was killed; ended the {} that it left",
                                  count == 1 ? "process" : fmt::format("{} processes", count)));
}

struct Needs {
    size_t workers = 0;
    size_t descriptors = 0;
};

void count_needs(const spec::Child& child, size_t copies, Needs& needs) {
    if (child.supervisor) {
        if (child.is_pool()) copies *= child.supervisor->instances;
        for (const spec::ChildPtr& each : child.supervisor->children) count_needs(*each, copies, needs);
        return;
    }
    const spec::ExecContext& exec = child.worker->exec_context;
    const auto piped = [](const spec::Output& output) {
        return output.kind == spec::Output::Kind::capture ? 1
               : output.kind == spec::Output::Kind::file  ? 2
                                                          : 0;
    };
    const int each = piped(exec.output) + (exec.error_output ? piped(*exec.error_output) : 0) +
                     int{exec.stdin_open} + int{Vigil::is_needed_by(*child.worker)} +
                     int{child.worker->receives_messages()};
    needs.workers += copies;
    needs.descriptors += copies * (static_cast<size_t>(each) + exec.fd_store) + exec.listen.size();
}

template <typename Begin>
int run_daemon(char** argv, Setting setting, spec::Tree tree, engine::Engine engine, const Begin& begin) {
    const auto loop = loop::Loop::create();
    if (!loop) return complain(loop.error());
    Daemon daemon{**loop, argv, std::move(setting), std::move(tree), std::move(engine)};
    const Result<> begun = begin(daemon);
    return begun ? daemon.run() : complain(begun.error());
}

int start_tree(const Call& call, Setting setting, spec::Tree tree) {
    std::vector<std::string> remarks;
    const std::string asked_for = socket_asked_for(call);
    setting.socket = asked_for.empty() ? protocol::default_socket(setting.file) : asked_for;
    Result<control::Listener> opened = control::Listener::open(setting.socket);
    std::optional<control::Listener> listener;
    if (opened) {
        listener.emplace(std::move(*opened));
    } else if (opened.error().code == EADDRINUSE) {
        return complain(opened.error());
    } else if (!asked_for.empty()) {
        return complain(opened.error(), exit_bad_call);
    } else {
        remarks.push_back("warning: supctl cannot reach this supd: " + opened.error().message);
        setting.socket.clear();
    }

    setting.socket_hash = socket_hash_of(setting);
    // What a supervisor process leaves is swept by the supd above it.
    if (listener && setting.branch.empty()) clear_after_predecessor(setting, *listener, remarks);
    Needs needs;
    count_needs(*tree.root, 1, needs);
    for (const std::string& shortfall : process::limit_shortfalls(needs.workers, needs.descriptors)) {
        remarks.push_back("warning: " + shortfall);
    }
    process::grow_descriptor_table(needs.descriptors);

    return process::run_on_second_thread([&] {
        engine::Engine engine{tree.root};
        return run_daemon(call.argv, std::move(setting), std::move(tree), std::move(engine),
                          [&](Daemon& daemon) { return daemon.boot(std::move(listener), remarks); });
    });
}

// On the first thread, which the workers' parent-death signals now follow, and which the next exec keeps.
int resume_tree(const Call& call, UniqueFd file) {
    ::unsetenv(snapshot_variable);
    Result<Snapshot> snapshot = read_snapshot(file.get());
    if (!snapshot) return complain(snapshot.error());
    file.reset();
    set_close_on_exec(descriptors_of(*snapshot), true);
    return run_daemon(call.argv, std::move(snapshot->setting), std::move(snapshot->tree),
                      engine::Engine{std::move(snapshot->state)},
                      [&](Daemon& daemon) { return daemon.resume(std::move(*snapshot)); });
}

}  // namespace

int run(const Call& call) {
    process::block_signals_and_adopt_orphans();
    const bool has_tree = !call.file.empty() || call.command.empty();
    if (!has_tree && call.socket.empty()) return run_command_alone(call.command);

    process::open_standard_streams();
    configure_name_lookup();
    if (const auto fd = parse_number<int>(variable(snapshot_variable)))
        return resume_tree(call, UniqueFd{*fd});
    Setting setting = setting_of(call);
    if (!has_tree) return start_tree(call, std::move(setting), spec::empty_tree());

    const Result<std::string> file = tree_file(call.file);
    if (!file) return complain(file.error(), exit_bad_call);
    config::Loaded loaded = load_and_report(*file, false);
    if (!loaded.tree) return exit_bad_call;
    setting.file = absolute(*file);
    return start_tree(call, std::move(setting), std::move(*loaded.tree));
}

int check(const std::string& given, bool strict) {
    configure_name_lookup();
    const Result<std::string> file = tree_file(given);
    if (!file) return complain(file.error(), exit_bad_call);
    const config::Loaded loaded = load_and_report(*file, true);
    if (!loaded.tree) return exit_bad_call;
    if (strict && loaded.warnings > 0) {
        return complain(failure("{}, which --strict refuses", count_of(loaded.warnings, "warning")),
                        exit_bad_call);
    }
    Needs needs;
    count_needs(*loaded.tree->root, 1, needs);
    std::ignore = write_all(STDOUT_FILENO, fmt::format("{} is valid, with {}\n", printable(*file),
                                                       count_of(needs.workers, "worker")));
    return 0;
}

int check_snapshot(const std::string& file) {
    const UniqueFd opened{file == "-" ? ::dup(STDIN_FILENO) : ::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
    if (!opened) return complain(errno_error("cannot read {}", printable(file)), exit_bad_call);
    const Result<Snapshot> snapshot = read_snapshot(opened.get());
    if (!snapshot) return complain(snapshot.error(), exit_bad_call);
    std::ignore = write_all(STDOUT_FILENO, fmt::format("supd {} {}\n", SUPD_VERSION, snapshot_proof));
    return 0;
}

}  // namespace supd::daemon
