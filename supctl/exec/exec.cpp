#include "supctl/exec/exec.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "separate_session.hpp"
#include "supctl/client/json.hpp"
#include "supd/base/text.hpp"
#include "supd/process/exec_description.hpp"
#include "supd/process/privileges.hpp"
#include "supd/process/spawn.hpp"
#include "supd/snapshot/archive.hpp"

// The command first gets supd's privileges, and then takes the steps that a worker takes. So the kernel
// refuses it whatever it would refuse the worker, and nothing that supd says can give it more.
namespace supctl {
namespace {

// As in a shell.
constexpr auto cannot_execute = static_cast<ExitStatus>(126);
constexpr auto not_found = static_cast<ExitStatus>(127);

process::Launch launch_of(const process::ExecDescription& worker, std::vector<std::string> command) {
    process::Launch launch{.argv = std::move(command),
                           .inherit = process::InheritEnv::nothing,
                           .env = worker.env,
                           .has_secret_path = worker.has_secret_path,
                           .directory = worker.directory,
                           .identity = worker.identity,
                           .umask = worker.umask,
                           .nice = worker.nice,
                           .limits = worker.limits};
    if (const char* type = std::getenv("TERM"); type != nullptr && first_terminal() >= 0)
        launch.set_env("TERM", type);
    return launch;
}

Error become_command(const process::Privileges& of_supd, const process::ExecDescription& worker,
                     process::Launch launch) {
    if (const Result<> adopted = of_supd.adopt(); !adopted) return adopted.error();
    rlimit files{};
    ::getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = std::min<rlim_t>(worker.open_files, files.rlim_max);
    ::setrlimit(RLIMIT_NOFILE, &files);
    // The caller's own directory may be one that supd could never reach.
    const std::string start = worker.directory.starts_with('/') ? "/" : worker.default_directory;
    if (::chdir(start.c_str()) < 0) return errno_error("cannot enter supd's directory {}", printable(start));
    const Error error = process::execute(std::move(launch));
    return with_exit_status(error.code == ENOENT ? not_found : cannot_execute, error);
}

}  // namespace

Error exec_as_worker(const ResolvedName& worker, std::vector<std::string> command) {
    Sender sender;
    const Result<std::string> reply = worker.daemon.ask(
        {request::Exec{worker.name}}, {.sender = [&](const Sender& known) { sender = known; }});
    if (!reply) return reply.error();
    process::ExecDescription description;
    if (const Result<> loaded = snapshot::load(Json{*reply}["description"].text(), description); !loaded)
        return failure("cannot read supd's answer; use the supctl of its release: {}",
                       loaded.error().message);
    const Result<process::Privileges> of_supd = process::Privileges::of(sender.pid, sender.uid);
    if (!of_supd) return of_supd.error();

    const auto start = [&, launch = launch_of(description, std::move(command))] {
        return become_command(*of_supd, description, launch);
    };
    const uid_t user = sender.uid == 0 && description.identity ? description.identity->uid : sender.uid;
    if (user == ::geteuid() && of_supd->covers_own()) return start();
    // So that no process in supd's container can trace the child while that has the caller's privileges.
    ::prctl(PR_SET_DUMPABLE, 0);
    if (const Result<> entered = of_supd->enter_pid_namespace(); !entered) return entered.error();
    return run_in_separate_session(user, start);
}

}  // namespace supctl
