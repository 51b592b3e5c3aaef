#include "supd/supervisord/supervisord.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "command_line.hpp"
#include "own_process.hpp"
#include "supd/base/current_directory.hpp"
#include "supd/base/files.hpp"
#include "supd/base/name_lookup.hpp"
#include "supd/base/text.hpp"
#include "supd/daemon/forked_parse.hpp"
#include "supd/daemon/run.hpp"
#include "supd/import/supervisord_paths.hpp"
#include "supd/keeper/keeper.hpp"
#include "supd/process/reaper.hpp"
#include "supd/process/standard_streams.hpp"

namespace supd::supervisord {
namespace {

struct Configuration {
    daemon::LoadedTree loaded;
    importer::ProcessSettings process;
    std::optional<process::Identity> user;
    SUPD_FIELDS(loaded, process, user);
};

int refuse_to_start(std::string_view program, const Error& error) {
    std::ignore = write_all(STDERR_FILENO,
                            fmt::format("Error: {}\nFor help, use {} -h\n", trim(error.message), program));
    return daemon::exit_usage;
}

Result<std::string> choose_file(std::string_view program, const std::string& given) {
    if (given.empty()) {
        if (const std::optional<std::string> found = importer::find_config_file(program)) return *found;
        return failure(
            "No config file found at default paths ({}); use the -c option to specify a config file at a "
            "different path",
            printable(join(importer::usual_config_files(program), ", ")));
    }
    if (::access(given.c_str(), F_OK) < 0) return failure("could not find config file {}", printable(given));
    return given;
}

Result<Configuration> read_configuration(const std::string& file, const config::Mode& mode) {
    configure_name_lookup();
    config::Loaded loaded = config::load(file, {.pipes = Pipes::allowed, .mode = mode});
    if (!loaded.tree) return Error{loaded.report};
    Configuration read{{std::move(*loaded.tree), std::move(loaded.translation_warnings)}, loaded.process};
    if (read.process.user.empty()) return read;
    const Result<process::Account> account = process::find_account(read.process.user);
    if (!account)
        return failure("Invalid user name {}: {}", printable(read.process.user), account.error().message);
    read.user = account->identity;
    return read;
}

bool has_pending_stop_signal() {
    sigset_t pending;
    ::sigpending(&pending);
    return sigismember(&pending, SIGTERM) == 1 || sigismember(&pending, SIGINT) == 1 ||
           sigismember(&pending, SIGQUIT) == 1;
}

// Many images have `touch /var/run/supervisor.sock`, and supervisord replaces that file.
void remove_empty_file(const std::string& path) {
    if (struct stat status{};
        ::lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0)
        ::unlink(path.c_str());
}

// The file is read before `user` takes effect, since that user may not be able to read it.
Result<> prepare_start(std::string_view program, const std::string& given_file,
                       daemon::Invocation& invocation) {
    process::block_signals_and_adopt_orphans();
    process::open_standard_streams();
    const Result<std::string> file = choose_file(program, given_file);
    if (!file) return file.error();
    const auto read = [&] { return read_configuration(*file, invocation.mode); };
    Result<Configuration> configuration = daemon::decode<Configuration>(
        process::ForkedCall::run("read the file", daemon::encoding(read), has_pending_stop_signal));
    if (!configuration) return configuration.error();

    const importer::ProcessSettings& settings = configuration->process;
    invocation.file = *file;
    invocation.loaded = std::move(configuration->loaded);
    invocation.socket = settings.socket;
    invocation.start_directory = current_directory();
    // If PID 1 went to the background, its container would end.
    invocation.detach = invocation.returns_at_boot = !settings.nodaemon && ::getpid() != 1;
    if (Result<> set_up =
            set_up_process(settings, configuration->user, invocation.loaded->tree.daemon.log_file);
        !set_up)
        return set_up;
    remove_empty_file(settings.socket);
    return {};
}

}  // namespace

bool is_called(std::span<char*> arguments) {
    if (arguments.empty()) return false;
    const std::string_view program = arguments.front();
    const bool checks_snapshot = arguments.size() > 1 && std::string_view{arguments[1]} == "--check-snapshot";
    return program.substr(program.rfind('/') + 1) == "supervisord" && !checks_snapshot;
}

int run(std::span<char*> arguments) {
    const std::string_view program = arguments.front();
    Result<CommandLine> line = parse_command_line(arguments);
    if (!line) return refuse_to_start(program, line.error());
    if (!line->answer.empty()) return write_all(STDOUT_FILENO, line->answer) ? 0 : daemon::exit_failure;

    daemon::Invocation invocation{.argv = arguments.data(), .is_socket_listed = true};
    invocation.mode.as_supervisord = true;
    invocation.mode.overrides = std::move(line->overrides);
    invocation.refuse_second_instance = [program](const std::string& socket) {
        return refuse_to_start(
            program, failure("Another program is already listening on a port that one of our HTTP servers is "
                             "configured to use.  Shut this program down first before starting supervisord.\n"
                             "The socket is {}.",
                             printable(socket)));
    };
    const Result<> prepared =
        keeper::follows_upgrade() ? Result<>{} : prepare_start(program, line->file, invocation);
    if (prepared) return daemon::run(invocation);
    return prepared.error().code == ECANCELED ? 0 : refuse_to_start(program, prepared.error());
}

}  // namespace supd::supervisord
