#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/statfs.h>

#include "daemon.hpp"
#include "detach.hpp"
#include "print_error.hpp"
#include "supd/base/current_directory.hpp"
#include "supd/base/files.hpp"
#include "supd/base/function_ref.hpp"
#include "supd/base/journald.hpp"
#include "supd/base/name_lookup.hpp"
#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/daemon/forked_parse.hpp"
#include "supd/engine/policy.hpp"
#include "supd/keeper/keeper.hpp"
#include "supd/process/job_control.hpp"
#include "supd/process/leftovers.hpp"
#include "supd/process/own_descriptors.hpp"
#include "supd/process/standard_streams.hpp"
#include "supd/protocol/socket.hpp"
#include "supd/protocol/socket_paths.hpp"
#include "terminal.hpp"
#include "tree_choice.hpp"
#include "trial_start.hpp"

namespace supd::daemon {
namespace {

// Symbolic links stay, so that a reload or an upgrade follows one that has been pointed elsewhere.
std::string absolute(const std::string& path, const Invocation& invocation) {
    if (path.empty() || path.starts_with('/')) return path;
    const std::string directory =
        invocation.start_directory.empty() ? current_directory() : invocation.start_directory;
    return (directory == "/" ? "" : directory) + "/" + (path.starts_with("./") ? path.substr(2) : path);
}

std::string linked_directory() {
    const std::string directory = current_directory();
    return directory != protocol::real_path(".") ? directory : "";
}

// `supd -- pytest` reads no tree file, which someone who stands beside one may not expect.
void mention_unused_tree_file(const Invocation& invocation) {
    if (::isatty(STDERR_FILENO) == 0 || ::access("supd.toml", F_OK) != 0) return;
    print_error(failure("./supd.toml is not started; for that, run: supd supd.toml -- {}{}",
                        shell_quote(printable(invocation.command.front())),
                        invocation.command.size() > 1 ? " ..." : ""));
}

// For the time before there is a loop to read signals.
bool is_asked_to_stop(const process::SharedState& shared) {
    if (shared.keeper_pid != ::getpid() && shared.keeper_pid != ::getppid()) return true;
    return std::ranges::any_of(std::array{SIGTERM, SIGINT, SIGQUIT}, [&](int signal) {
        return shared.signals[signal].received != shared.signals[signal].handled;
    });
}

// The error is the whole report.
Result<LoadedTree> load_tree(const std::string& file, const config::Mode& mode,
                             const process::SharedState& shared) {
    const auto load = [&]() -> Result<LoadedTree> {
        config::Loaded loaded = config::load(file, {.pipes = Pipes::allowed, .mode = mode});
        if (!loaded.tree) return Error{loaded.report};
        return LoadedTree{std::move(*loaded.tree), std::move(loaded.translation_warnings)};
    };
    return decode<LoadedTree>(process::ForkedCall::run("read the tree file", encoding(load),
                                                       [&] { return is_asked_to_stop(shared); }));
}

Result<std::unique_ptr<Snapshot>> load_snapshot(int fd) {
    Result<Snapshot> snapshot = read_snapshot(fd);
    if (!snapshot) return snapshot.error();
    return std::make_unique<Snapshot>(std::move(*snapshot));
}

std::string_view executed_path() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives this pointer as a number
    return reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
}

Settings settings_of(const Invocation& invocation, process::DescriptorLimit original_limit,
                     pid_t keeper_pid) {
    const bool is_child = executed_path() == running_program;
    Settings settings{
        .program = absolute(is_child ? invocation.argv[0] : std::string{executed_path()}, invocation),
        .command = invocation.command,
        .only = invocation.only,
        .dev = invocation.dev,
        .original_limit = original_limit,
        .had_terminal = has_terminal(),
        .linked_directory = linked_directory(),
        .start_directory = invocation.start_directory,
        .name_prefix = std::string{own_variable(name_prefix_variable)},
        .keeper_pid = keeper_pid};
    for (const std::string_view path : split(own_variable(env_files_variable), '\n')) {
        if (!path.empty()) settings.env_files.emplace_back(path);
    }
    if (settings.had_terminal) settings.shells = process::ancestors_in_session(keeper_pid);
    settings.log_format = parse_enum<spec::LogFormat>(
        invocation.log_format.empty() ? own_variable(log_format_variable) : invocation.log_format);
    return settings;
}

std::string socket_asked_for(const Invocation& invocation) {
    const bool is_worker = !own_variable("SUPD_NAME").empty();
    std::string socket = !invocation.socket.empty() || is_worker ? invocation.socket
                                                                 : std::string{own_variable("SUPD_SOCKET")};
    if (socket.empty() || socket.starts_with('/') || protocol::is_abstract(socket)) return socket;
    // Unlike the tree file, the socket stays where it is when a link moves.
    return protocol::real_path(".") + "/" + (socket.starts_with("./") ? socket.substr(2) : socket);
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

// Returns whether there was one.
bool wait_for_earlier_daemon(const Settings& settings, const std::function<bool()>& gives_up) {
    // What a supervisor process leaves is swept by the supd above it.
    if (!settings.name_prefix.empty()) return false;
    const auto on_wait = [](pid_t pid) {
        print_error(failure(
            "the last supd on this socket was killed; waiting for its daemon (pid {}) to stop its tree",
            pid));
    };
    return process::wait_for_earlier_daemon(settings.daemon_id(), on_wait, gives_up);
}

// Even with no stale socket, which a start script may have removed. An abstract one never leaves a trace.
void clear_after_predecessor(const Settings& settings, bool has_stale_socket,
                             std::vector<std::string>& messages) {
    const auto depth = has_stale_socket ? process::SearchDepth::thorough : process::SearchDepth::quick;
    const size_t count =
        settings.name_prefix.empty() ? process::kill_leftovers(settings.daemon_id(), depth) : 0;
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
                     int{exec.stdin_open || exec.tty} + int{engine::has_checks(*child.worker)} +
                     int{child.worker->receives_messages()};
    needs.workers += copies;
    needs.descriptors += copies * (static_cast<size_t>(each) + exec.fd_store) + exec.listen.size();
}

// Not even KILL ends a close() that waits for a FUSE server, and the next recovery would wait for it too. So
// this first asks the server something else, in a wait that KILL does end.
Result<> close_stale_file(int file) {
    struct statfs ignored {};
    ::fstatfs(file, &ignored);
    return ::close(file) == 0 ? Result<>{} : errno_error("close");
}

// One life of the daemon, from its start to supd's exit status.
class DaemonStart {
public:
    DaemonStart(const Invocation& invocation, process::DescriptorLimit original_limit, int detach_fd,
                process::SharedState& shared)
        : invocation_(invocation), original_limit_(original_limit), detach_fd_(detach_fd), shared_(shared) {}

    int run() {
        if (shared_.snapshot_fd != 0) return after_upgrade();
        if (JournalFiles::exists(shared_)) return after_crash();
        if (shared_.recoveries > 0) {
            const int status =
                print_error(failure("{} before it had started anything", describe_crash(shared_)));
            if (shared_.is_past_crash_limit) return status;
            shared_.crash_message.assign("");
            close_stale_descriptors({});
        }
        return afresh();
    }

private:
    // The last daemon's clients get their end of file from this.
    void close_stale_descriptors(std::vector<int> keep) {
        keep.insert(keep.end(), {shared_.notify_socket, shared_.snapshot_fd, shared_.journal_files[0],
                                 shared_.journal_files[1]});
        stale_files_ = process::close_own_descriptors(std::move(keep));
    }

    // The frames above this one last as long as the daemon, so they keep no large copies or snapshots.
    using Begin = FunctionRef<Result<>(Daemon&)>;
    int run_daemon(Settings&& settings, spec::Tree&& tree, engine::Engine&& engine, Begin begin) {
        settings.keeper_pid = shared_.keeper_pid;
        settings.has_distinct_status = invocation_.has_distinct_status;
        settings.returns_at_boot = invocation_.returns_at_boot;
        settings.is_socket_listed = invocation_.is_socket_listed;
        settings.callers_mode = invocation_.mode;
        if (shared_.keeper_pid != ::getpid()) process::tag_as_daemon(settings.daemon_id());
        const auto loop = loop::Loop::create();
        if (!loop) return fail(loop.error());
        Daemon daemon{**loop,          shared_,          invocation_.argv, std::move(settings),
                      std::move(tree), std::move(engine)};
        if (const Result<> begun = begin(daemon); !begun) return fail(begun.error());
        for (const int file : stale_files_)
            loop::BlockingCall::start(
                **loop, [file] { return close_stale_file(file); }, [](const Result<>&) {})
                .detach();
        const int status = daemon.run();
        // A crash in the destructors is no reason for another daemon.
        keeper::announce_exit(shared_, status);
        return status;
    }

    // Once there are workers, a daemon that cannot go on leaves them to another, or to the keeper.
    int fail(const Error& error) const {
        print_error(error);
        if (shared_.snapshot_fd != 0 || JournalFiles::exists(shared_)) ::_exit(exit_failure);
        return exit_failure;
    }

    int refuse_second_instance(const std::string& socket, const Error& error) const {
        return invocation_.refuse_second_instance ? invocation_.refuse_second_instance(socket)
                                                  : print_error(error);
    }

    int after_upgrade() {
        ::lseek(shared_.snapshot_fd, 0, SEEK_SET);
        ::fcntl(shared_.snapshot_fd, F_SETFD, FD_CLOEXEC);
        Result<std::unique_ptr<Snapshot>> loaded = load_snapshot(shared_.snapshot_fd);
        if (!loaded) return fail(loaded.error());
        Snapshot& snapshot = **loaded;
        set_close_on_exec(descriptors_of(snapshot), true);
        close_stale_descriptors(descriptors_of(snapshot));
        Needs needs;  // the exec has shrunk the table to the descriptors that were open
        count_needs(*snapshot.tree.root, 1, needs);
        process::grow_descriptor_table(needs.descriptors);
        return resume(snapshot, [&](Daemon& daemon) {
            const std::unique_ptr<Snapshot> used = std::move(*loaded);
            return daemon.resume_after_upgrade(*used);
        });
    }

    int after_crash() {
        Result<std::unique_ptr<Recovered>> recovered = replay_journal(shared_);
        if (!recovered) return fail(recovered.error());
        Snapshot& snapshot = (*recovered)->snapshot;
        close_stale_descriptors(descriptors_of(snapshot));
        return resume(snapshot, [&](Daemon& daemon) {
            const std::unique_ptr<Recovered> used = std::move(*recovered);
            return daemon.resume_after_crash(used->snapshot, used->interrupted);
        });
    }

    int resume(Snapshot& snapshot, Begin begin) {
        return run_daemon(std::move(snapshot.settings), std::move(snapshot.tree),
                          engine::Engine{std::move(snapshot.state)}, begin);
    }

    int afresh() {
        Settings settings = settings_of(invocation_, original_limit_, shared_.keeper_pid);
        settings.detach_fd = detach_fd_;
        if (!invocation_.has_tree()) {
            mention_unused_tree_file(invocation_);
            return start_tree(std::move(settings), spec::empty_tree(), {});
        }
        const Result<std::string> file = tree_file(invocation_);
        if (!file) return print_error(file.error(), exit_usage);
        Result<LoadedTree> tree =
            invocation_.loaded ? *invocation_.loaded : load_tree(*file, settings.mode(), shared_);
        if (!tree && tree.error().code == ECANCELED) return print_error(tree.error(), 0);
        if (!tree) {
            journald::print_error(trim(tree.error().message));
            return exit_usage;
        }
        settings.file = absolute(*file, invocation_);
        return start_tree(std::move(settings), std::move(tree->tree), std::move(tree->warnings));
    }

    int start_tree(Settings&& settings, spec::Tree&& tree, std::vector<std::string> messages) {
        engine::Engine engine{tree.root};
        if (const Result<> known = check_only(invocation_, engine.state()); !known)
            return print_error(known.error(), exit_usage);
        const std::string asked_for = socket_asked_for(invocation_);
        const auto locations = tree.daemon.admits_others() ? protocol::locations_that_others_can_reach()
                                                           : protocol::default_locations();
        settings.socket = asked_for.empty() ? protocol::default_socket(settings.file, locations) : asked_for;
        settings.socket_hash = socket_hash_of(settings);
        const auto gives_up = [this] { return is_asked_to_stop(shared_); };
        if (wait_for_earlier_daemon(settings, gives_up) && gives_up()) return 0;

        Result<control::SocketLock> lock =
            control::SocketLock::take(settings.socket, settings.file, invocation_.is_socket_listed);
        if (!lock) return refuse_second_instance(settings.socket, lock.error());
        Result<control::Listener> opened = control::Listener::open(settings.socket);
        std::optional<control::Listener> listener;
        if (opened) {
            listener.emplace(std::move(*opened));
            keeper::listen_as_keeper(shared_, listener->state().fd);
        } else if (opened.error().code == EADDRINUSE) {
            return refuse_second_instance(settings.socket, opened.error());
        } else if (!asked_for.empty()) {
            return print_error(opened.error(), exit_usage);
        } else {
            messages.push_back("warning: supctl cannot reach this supd: " + opened.error().message);
            settings.socket.clear();
        }
        // The path can be resolved in full only once the socket exists.
        settings.socket_hash = socket_hash_of(settings);
        if (listener) clear_after_predecessor(settings, listener->replaced_stale_socket(), messages);

        Needs needs;
        count_needs(*tree.root, 1, needs);
        for (const std::string& warning : process::limit_warnings(needs.workers, needs.descriptors))
            messages.push_back("warning: " + warning);
        process::grow_descriptor_table(needs.descriptors);

        return run_daemon(std::move(settings), std::move(tree), std::move(engine), [&](Daemon& daemon) {
            return daemon.boot(std::move(listener), std::move(*lock), messages);
        });
    }

    const Invocation& invocation_;
    process::DescriptorLimit original_limit_;
    int detach_fd_;
    process::SharedState& shared_;
    std::vector<int> stale_files_;
};

}  // namespace

int run(const Invocation& invocation) {
    if (invocation.detach && !invocation.command.empty())
        return print_error(
            failure("--detach does not go with a command, which needs the caller's streams; leave one out"),
            exit_usage);
    if (invocation.detach && ::getpid() == 1)
        return print_error(failure("--detach would end this container, as supd is its PID 1; leave it out"),
                           exit_usage);
    process::block_signals_and_adopt_orphans();
    if (!invocation.has_tree() && invocation.socket.empty()) {
        mention_unused_tree_file(invocation);
        return keeper::run_command(invocation.command);
    }

    process::open_standard_streams();
    const Result<int> detach_fd = invocation.detach && !keeper::follows_upgrade() ? detach() : -1;
    if (!detach_fd) return print_error(detach_fd.error());
    // A child is no subreaper, whatever its parent is.
    if (*detach_fd >= 0) process::block_signals_and_adopt_orphans();
    if (executed_path() == running_program) ::prctl(PR_SET_NAME, "supd");
    const process::DescriptorLimit original_limit = process::raise_descriptor_limit();
    return keeper::run(invocation.argv, [&](process::SharedState& shared) {
        configure_name_lookup();
        return DaemonStart{invocation, original_limit, *detach_fd, shared}.run();
    });
}

int check(const Invocation& invocation, bool strict) {
    configure_name_lookup();
    const Result<std::string> file = tree_file(invocation);
    if (!file) return print_error(file.error(), exit_usage);
    const config::Loaded loaded =
        config::load(*file, check_options(::getpid() == 1, Pipes::allowed, {.dev = invocation.dev}));
    std::ignore = write_all(STDERR_FILENO, loaded.report);
    if (!loaded.tree) return exit_usage;
    if (const Result<> known = check_only(invocation, engine::Engine{loaded.tree->root}.state()); !known)
        return print_error(known.error(), exit_usage);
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

int clean_up(const Invocation& invocation) {
    const std::string asked_for = socket_asked_for(invocation);
    const Result<std::string> file = tree_file(invocation);
    if (!file) return print_error(file.error(), exit_usage);
    const auto sockets =
        asked_for.empty() ? protocol::sockets_of(absolute(*file, invocation)) : std::vector{asked_for};
    std::vector<std::string> messages;
    for (const std::string& socket : sockets) {
        Settings settings{.socket = socket, .keeper_pid = ::getpid()};
        settings.socket_hash = socket_hash_of(settings);
        wait_for_earlier_daemon(settings, [] { return false; });
        // A supd that is running holds the lock.
        if (const auto lock = control::SocketLock::take(socket, absolute(*file, invocation)))
            clear_after_predecessor(settings, ::access(socket.c_str(), F_OK) == 0, messages);
    }
    for (const std::string& message : messages) print_error(Error{message});
    return 0;
}

int check_snapshot(const std::string& file) {
    const UniqueFd opened{file == "-" ? ::dup(STDIN_FILENO) : ::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
    if (!opened) return print_error(errno_error("cannot read {}", printable(file)), exit_usage);
    const Result<Snapshot> snapshot = read_snapshot(opened.get());
    if (!snapshot) return print_error(snapshot.error(), exit_usage);
    std::ignore = write_all(STDOUT_FILENO, fmt::format("supd {} {}{}\n", SUPD_VERSION, snapshot_accepted,
                                                       snapshot->needs_keeper ? keeper_offered : ""));
    return 0;
}

}  // namespace supd::daemon
