#include "supctl/exec/exec.hpp"

#include <fcntl.h>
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
                           .limits = worker.limits,
                           .confinement = worker.confinement};
    if (const char* type = std::getenv("TERM"); type != nullptr && first_terminal() >= 0)
        launch.set_env("TERM", type);
    return launch;
}

Error become_command(const process::Privileges& of_supd, const process::ExecDescription& worker,
                     process::Launch launch) {
    // A process that has changed its user cannot open this.
    const UniqueFd oom_score_adj{
        worker.oom_score_adj ? ::open(process::own_oom_score_adj, O_WRONLY | O_CLOEXEC) : -1};
    if (worker.oom_score_adj && !oom_score_adj)
        return errno_error("cannot open {}", process::own_oom_score_adj);
    if (const Result<> adopted = of_supd.adopt(); !adopted) return adopted.error();
    if (worker.oom_score_adj) {
        if (const Result<> set = process::set_own_oom_score_adj(oom_score_adj, *worker.oom_score_adj); !set)
            return with_exit_status(cannot_execute, set.error());
    }
    const auto ruleset = process::make_ruleset(worker.confinement);
    if (!ruleset) return with_exit_status(cannot_execute, ruleset.error());
    launch.ruleset = *ruleset;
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

// Those that supd lacks too are refused later, as they would be for the worker.
Result<> check_own_capabilities(const process::Privileges& of_supd, const process::Confinement& confinement) {
    const Result<OwnCapabilities> own = own_capabilities();
    if (!own) return own.error();
    const Capabilities lacking = confinement.capabilities.value_or(0) & of_supd.permitted() & ~own->permitted;
    if (lacking == 0) return {};
    return with_exit_status(cannot_execute,
                            failure("cannot give the command {}, which supctl does not have; run it as root",
                                    list_in_words(capability_names(lacking))));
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
    if (const Result<> able = check_own_capabilities(*of_supd, description.confinement); !able)
        return able.error();

    const auto start = [&, launch = launch_of(description, std::move(command))] {
        return become_command(*of_supd, description, launch);
    };
    const uid_t user = sender.uid == 0 && description.identity ? description.identity->uid : sender.uid;
    const bool is_as_caller = user == ::geteuid() && of_supd->covers_own();
    // A confined command must not have the caller's terminal either, since it could type into that.
    if (is_as_caller && description.confinement.is_empty()) return start();
    // So that no process in supd's container can trace the child while that has the caller's privileges.
    if (!is_as_caller) ::prctl(PR_SET_DUMPABLE, 0);
    if (const Result<> entered = of_supd->enter_pid_namespace(); !entered) return entered.error();
    return run_in_separate_session(user, start);
}

}  // namespace supctl
