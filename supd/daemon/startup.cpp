#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include "daemon.hpp"
#include "print_error.hpp"
#include "supd/base/name_lookup.hpp"
#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/engine/policy.hpp"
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

Settings settings_of(const Invocation& invocation) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives this pointer as a number
    const std::string_view executed = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
    const bool is_child = executed == running_program;
    if (is_child) ::prctl(PR_SET_NAME, "supd");
    Settings settings{.program = absolute(is_child ? invocation.argv[0] : std::string{executed}),
                      .command = invocation.command,
                      .original_limit = process::raise_descriptor_limit(),
                      .had_terminal = has_terminal(),
                      .name_prefix = std::string{own_variable(name_prefix_variable)}};
    for (const auto format : {spec::LogFormat::text, spec::LogFormat::json, spec::LogFormat::raw}) {
        if (own_variable(log_format_variable) == name_of(format)) settings.log_format = format;
    }
    return settings;
}

std::string socket_asked_for(const Invocation& invocation) {
    const bool is_worker = !own_variable("SUPD_NAME").empty();
    const std::string socket = !invocation.socket.empty() || is_worker
                                   ? invocation.socket
                                   : std::string{own_variable("SUPD_SOCKET")};
    return protocol::is_abstract(socket) ? socket : absolute(socket);
}

// A supervisor process shares the outermost's, whose successor can then find what any of them has left.
uint32_t socket_hash_of(const Settings& settings) {
    if (!settings.name_prefix.empty()) {
        const auto number = parse_number<uint64_t>(own_variable(std::string{process::tag_variable}.c_str()));
        if (const auto mark = process::FamilyTag::decode(number.value_or(0)))
            return mark->daemon_id.socket_hash;
    }
    const bool has_file = !settings.socket.empty() && !protocol::is_abstract(settings.socket);
    return process::DaemonId::for_socket(has_file ? protocol::real_path(settings.socket) : settings.socket)
        .socket_hash;
}

// Even with no stale socket, which a start script may have removed. An abstract one never leaves a trace.
void clear_after_predecessor(const Settings& settings, const control::Listener& listener,
                             std::vector<std::string>& messages) {
    const size_t count = process::kill_leftovers(settings.daemon_id(), listener.replaced_stale_socket()
                                                                           ? process::SearchDepth::thorough
                                                                           : process::SearchDepth::quick);
    if (count == 0) return;
    messages.push_back(fmt::format("the last supd on this socket was killed; ended the {} that it left",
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
                     int{exec.stdin_open} + int{engine::has_checks(*child.worker)} +
                     int{child.worker->receives_messages()};
    needs.workers += copies;
    needs.descriptors += copies * (static_cast<size_t>(each) + exec.fd_store) + exec.listen.size();
}

template <typename Begin>
int run_daemon(char** argv, Settings settings, spec::Tree tree, engine::Engine engine, const Begin& begin) {
    const auto loop = loop::Loop::create();
    if (!loop) return print_error(loop.error());
    Daemon daemon{**loop, argv, std::move(settings), std::move(tree), std::move(engine)};
    const Result<> begun = begin(daemon);
    return begun ? daemon.run() : print_error(begun.error());
}

int start_tree(const Invocation& invocation, Settings settings, spec::Tree tree) {
    std::vector<std::string> messages;
    const std::string asked_for = socket_asked_for(invocation);
    settings.socket = asked_for.empty() ? protocol::default_socket(settings.file) : asked_for;
    Result<control::Listener> opened = control::Listener::open(settings.socket);
    std::optional<control::Listener> listener;
    if (opened) {
        listener.emplace(std::move(*opened));
    } else if (opened.error().code == EADDRINUSE) {
        return print_error(opened.error());
    } else if (!asked_for.empty()) {
        return print_error(opened.error(), exit_usage);
    } else {
        messages.push_back("warning: supctl cannot reach this supd: " + opened.error().message);
        settings.socket.clear();
    }

    settings.socket_hash = socket_hash_of(settings);
    // What a supervisor process leaves is swept by the supd above it.
    if (listener && settings.name_prefix.empty()) clear_after_predecessor(settings, *listener, messages);
    Needs needs;
    count_needs(*tree.root, 1, needs);
    for (const std::string& warning : process::limit_warnings(needs.workers, needs.descriptors)) {
        messages.push_back("warning: " + warning);
    }
    process::grow_descriptor_table(needs.descriptors);

    return process::run_on_second_thread([&] {
        engine::Engine engine{tree.root};
        return run_daemon(invocation.argv, std::move(settings), std::move(tree), std::move(engine),
                          [&](Daemon& daemon) { return daemon.boot(std::move(listener), messages); });
    });
}

// On the first thread, which the workers' parent-death signals now follow, and which the next exec keeps.
int resume_tree(const Invocation& invocation, UniqueFd file) {
    ::unsetenv(snapshot_variable);
    Result<Snapshot> snapshot = read_snapshot(file.get());
    if (!snapshot) return print_error(snapshot.error());
    file.reset();
    set_close_on_exec(descriptors_of(*snapshot), true);
    return run_daemon(invocation.argv, std::move(snapshot->settings), std::move(snapshot->tree),
                      engine::Engine{std::move(snapshot->state)},
                      [&](Daemon& daemon) { return daemon.resume(std::move(*snapshot)); });
}

}  // namespace

int run(const Invocation& invocation) {
    process::block_signals_and_adopt_orphans();
    const bool has_tree = !invocation.file.empty() || invocation.command.empty();
    if (!has_tree && invocation.socket.empty()) return run_command_alone(invocation.command);

    process::open_standard_streams();
    configure_name_lookup();
    if (const auto fd = parse_number<int>(own_variable(snapshot_variable)))
        return resume_tree(invocation, UniqueFd{*fd});
    Settings settings = settings_of(invocation);
    if (!has_tree) return start_tree(invocation, std::move(settings), spec::empty_tree());

    const Result<std::string> file = tree_file(invocation.file);
    if (!file) return print_error(file.error(), exit_usage);
    config::Loaded loaded = load_and_report(*file, false);
    if (!loaded.tree) return exit_usage;
    settings.file = absolute(*file);
    return start_tree(invocation, std::move(settings), std::move(*loaded.tree));
}

int check(const std::string& given, bool strict) {
    configure_name_lookup();
    const Result<std::string> file = tree_file(given);
    if (!file) return print_error(file.error(), exit_usage);
    const config::Loaded loaded = load_and_report(*file, true);
    if (!loaded.tree) return exit_usage;
    if (strict && loaded.warnings > 0) {
        return print_error(failure("{}, which --strict refuses", count_of(loaded.warnings, "warning")),
                           exit_usage);
    }
    Needs needs;
    count_needs(*loaded.tree->root, 1, needs);
    std::ignore = write_all(STDOUT_FILENO, fmt::format("{} is valid, with {}\n", printable(*file),
                                                       count_of(needs.workers, "worker")));
    return 0;
}

int check_snapshot(const std::string& file) {
    const UniqueFd opened{file == "-" ? ::dup(STDIN_FILENO) : ::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
    if (!opened) return print_error(errno_error("cannot read {}", printable(file)), exit_usage);
    const Result<Snapshot> snapshot = read_snapshot(opened.get());
    if (!snapshot) return print_error(snapshot.error(), exit_usage);
    std::ignore = write_all(STDOUT_FILENO, fmt::format("supd {} {}\n", SUPD_VERSION, snapshot_accepted));
    return 0;
}

}  // namespace supd::daemon
