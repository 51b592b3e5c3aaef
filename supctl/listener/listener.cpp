#include "supctl/listener/listener.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "adapter.hpp"
#include "supd/base/text.hpp"
#include "supd/process/identity.hpp"

namespace supctl::listener {
namespace {

struct Pipe {
    UniqueFd read_end;
    UniqueFd write_end;
};

Result<Pipe> make_pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) < 0) return errno_error("cannot make a pipe");
    ::fchmod(ends[0], 0666);  // so that any user can open it by name, as /dev/stdin
    return Pipe{UniqueFd{ends[0]}, UniqueFd{ends[1]}};
}

Result<Surroundings> read_surroundings() {
    const auto variable = [](const char* name) {
        const char* value = std::getenv(name);
        return std::string{value != nullptr ? value : ""};
    };
    Surroundings found{variable("SUPD_SOCKET"), variable("SUPD_NAME"), variable("SUPD_STATE_DIR"),
                       ::getpid()};
    if (found.socket.empty() || found.worker.empty() || found.state_directory.empty())
        return usage_error(
            "supctl listener is the command of a worker; give that worker scratch_state = true");
    return found;
}

// It forks twice, so that the listener has no child that it did not start. Signals stay blocked in the
// adapter, which must outlast the listener to read its last answer.
Result<> start_adapter(const Options& options, const Surroundings& surroundings, Pipe& input, Pipe& output) {
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::sigprocmask(SIG_BLOCK, &all, &before);
    const pid_t middle = ::fork();
    if (middle == 0) {
        if (const pid_t adapter = ::fork(); adapter != 0) ::_exit(adapter < 0 ? errno : 0);
        input.read_end.reset();
        output.write_end.reset();
        run_adapter(options, surroundings, std::move(input.write_end), std::move(output.read_end));
        ::_exit(0);
    }
    int status = 0;
    const int error = middle < 0 || ::waitpid(middle, &status, 0) < 0 ? errno : WEXITSTATUS(status);
    ::sigprocmask(SIG_SETMASK, &before, nullptr);
    errno = error;
    return error == 0 ? Result<>{} : errno_error("cannot start the adapter's process");
}

Result<> become_user(const std::string& user) {
    const Result<process::Account> account = process::find_account(user);
    if (!account) return account.error();
    const process::Identity& identity = account->identity;
    if (identity.uid == ::geteuid()) return {};
    if (::setgroups(identity.groups.size(), identity.groups.data()) < 0 || ::setgid(identity.gid) < 0 ||
        ::setuid(identity.uid) < 0)
        return errno_error("cannot become user {}", printable(user));
    return {};
}

}  // namespace

Error run(const Options& options) {
    const Result<Surroundings> surroundings = read_surroundings();
    if (!surroundings) return surroundings.error();
    ::unlink((surroundings->state_directory + std::string{caught_up_mark}).c_str());
    Result<Pipe> input = make_pipe();
    Result<Pipe> output = input ? make_pipe() : input.error();
    if (!output) return output.error();
    if (const Result<> started = start_adapter(options, *surroundings, *input, *output); !started)
        return started.error();
    if (const Result<> changed = options.user.empty() ? Result<>{} : become_user(options.user); !changed)
        return changed.error();
    if (::dup2(input->read_end.get(), STDIN_FILENO) < 0 || ::dup2(output->write_end.get(), STDOUT_FILENO) < 0)
        return errno_error("cannot connect the listener to the adapter");
    ::unsetenv("SUPD_STATE_DIR");

    std::vector<std::string> words = options.command;
    std::vector<char*> argv(words.size() + 1);
    std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
    ::execvp(argv.front(), argv.data());
    return errno_error("cannot run {}", printable(words.front()));
}

}  // namespace supctl::listener
