#include "supd/process/spawn.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>

#include "child.hpp"
#include "child_confinement.hpp"
#include "proc.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "supd/process/own_descriptors.hpp"

namespace supd::process {
namespace {

constexpr std::string_view default_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

bool assigns(std::string_view entry, std::string_view name) {
    return entry.size() > name.size() && entry[name.size()] == '=' && entry.starts_with(name);
}

// What systemd or another supd says to this very process. Any other name is the user's, whatever its prefix.
// clang-format off
constexpr std::string_view variables_for_supd[] = {
    "FDSTORE", "LISTEN_FDNAMES", "LISTEN_FDS", "LISTEN_FDS_FIRST_FD", "LISTEN_PID", "LISTEN_PIDFDID",
    "NOTIFY_SOCKET", "SYSTEMD_EXEC_PID", "WATCHDOG_PID", "WATCHDOG_USEC",
    "SUPD_BRANCH", "SUPD_EVENT", "SUPD_EVENTS_FD", "SUPD_EVENT_NAME", "SUPD_EVENT_PID", "SUPD_EVENT_REASON",
    "SUPD_FAMILY", "SUPD_INSTANCE", "SUPD_JOURNALD_STREAMS", "SUPD_LOG_FORMAT", "SUPD_NAME", "SUPD_PID",
    "SUPD_ENV_FILES", "SUPD_SOCKET", "SUPD_STATE_DIR"};
// clang-format on

bool is_passed_on(std::string_view name, const Launch& launch) {
    if (launch.inherit == InheritEnv::everything) return true;
    // It describes supd's own stdout and stderr.
    if (name == "JOURNAL_STREAM") {
        return std::ranges::any_of(launch.descriptors, [](const FdMapping& each) {
            return each.source == STDOUT_FILENO || each.source == STDERR_FILENO;
        });
    }
    return std::ranges::find(variables_for_supd, name) == std::end(variables_for_supd);
}

void plan_environment(ChildPlan& plan) {
    const Launch& launch = plan.launch;
    constexpr size_t usual_variables = 64;
    constexpr size_t pid_digits = 11;
    plan.envp.reserve(usual_variables);
    for (const std::string& name : launch.own_pid_variables) {
        plan.pid_entries.push_back(name + '=' + std::string(pid_digits, '\0'));
    }
    const auto is_set_in = [](const std::vector<std::string>& entries, std::string_view name) {
        return std::any_of(entries.begin(), entries.end(), [&](auto& entry) { return assigns(entry, name); });
    };
    const auto name_in = [](std::string_view entry) { return entry.substr(0, entry.find('=')); };
    const auto add = [&](const char* entry, std::string_view name) {
        if (is_set_in(plan.pid_entries, name)) return;
        if (name == "PATH" && entry[name.size()] == '=') plan.search_path = entry + name.size() + 1;
        plan.envp.push_back(entry);
    };
    plan.search_path = default_path;
    for (char** entry = environ; launch.inherit != InheritEnv::nothing && entry && *entry; ++entry) {
        const std::string_view name = name_in(*entry);
        if (is_passed_on(name, launch) && !is_set_in(launch.env, name)) add(*entry, name);
    }
    for (const std::string& entry : launch.env) add(entry.c_str(), name_in(entry));
    for (const std::string& entry : plan.pid_entries) plan.envp.push_back(entry.c_str());
    plan.envp.push_back(nullptr);
}

void plan_arguments(ChildPlan& plan) {
    const Launch& launch = plan.launch;
    plan.program = (launch.program.empty() ? launch.argv.front() : launch.program).c_str();
    plan.argv.reserve(launch.argv.size() + 2);
    plan.argv.push_back(nullptr);
    for (const std::string& word : launch.argv) plan.argv.push_back(word.c_str());
    plan.argv.push_back(nullptr);
}

void plan_descriptors(ChildPlan& plan, int null) {
    std::vector<FdMapping>& all = plan.descriptors = plan.launch.descriptors;
    for (int fd = 0; fd <= STDERR_FILENO && !plan.launch.foreground; ++fd) {
        const auto is_for_fd = [fd](const FdMapping& each) { return each.child == fd; };
        if (std::none_of(all.begin(), all.end(), is_for_fd)) all.push_back({fd, null});
    }
    std::sort(all.begin(), all.end(), [](auto& a, auto& b) { return a.child < b.child; });
}

// Returns whether the child no longer depends on any descriptor that the caller may close.
bool borrow_descriptors(ChildPlan& plan, LowDescriptors& low, bool borrows_all) {
    bool is_independent = true;
    std::vector<std::pair<int, int>> copies;
    const auto borrow = [&](int& fd) {
        if (fd <= STDERR_FILENO || fd == low.null()) return;
        auto copy = std::ranges::find(copies, fd, &std::pair<int, int>::first);
        if (copy == copies.end())
            copy = copies.insert(copy, {fd, borrows_all || low.is_high(fd) ? low.lend(fd, plan.loan) : fd});
        is_independent = is_independent && copy->second != fd;
        fd = copy->second;
    };
    for (FdMapping& each : plan.descriptors) borrow(each.source);
    borrow(plan.cgroup_procs);
    return is_independent;
}

std::string shown_program(const ChildPlan& plan) {
    return printable(plan.launch.shown_program.empty() ? plan.program : plan.launch.shown_program);
}

Error clone_error(const ChildPlan& plan) {
    Error error = errno_error("cannot make a process for {}", shown_program(plan));
    if (error.code == EAGAIN) error.message += " (a limit on processes is reached: ulimit -u, or pids.max)";
    return error;
}

Error oom_score_error(int score, int code) {
    const bool is_too_low =
        code == EACCES && score < parse_number<int>(trim(read_proc(::getpid(), "oom_score_adj")));
    return {fmt::format("cannot set oom_score_adj to {}: {}{}", score, std::strerror(code),
                        is_too_low
                            ? "; only a supd with the capability SYS_RESOURCE can go below its own score, so "
                              "give it that, or raise the scores of the other workers instead"
                        : code == ENOENT ? "; mount /proc"
                                         : ""),
            code};
}

Error child_error(const ChildPlan& plan) {
    const Launch& launch = plan.launch;
    const std::string program = shown_program(plan);
    const Identity identity = launch.identity.value_or(Identity{});
    const auto cannot = [&](const std::string& action, std::string_view cure = {}) {
        return Error{fmt::format("cannot {}: {}{}", action, std::strerror(plan.error), cure), plan.error};
    };
    const auto if_refused = [&](std::string_view cure) {
        return plan.error == EPERM || plan.error == EACCES ? cure : std::string_view{};
    };
    const std::string_view needs_root = if_refused("; only a supd that runs as root can");
    switch (plan.failed) {
    case Step::cgroup: return cannot("enter its cgroup", R"(; cgroup = "off" in [daemon] does without)");
    case Step::oom_score_adj: return oom_score_error(launch.oom_score_adj.value_or(0), plan.error);
    case Step::no_new_privileges: return cannot("forbid new privileges");
    case Step::writable: return cannot("restrict it to its writable paths by Landlock");
    case Step::capabilities: return cannot("set its capabilities");
    case Step::session: return cannot("start a session or process group");
    case Step::unshare:
    case Step::descriptors: return cannot("pass its descriptors");
    case Step::terminal: return cannot("give it a controlling terminal", "; set tty = false");
    case Step::limit:
        return cannot("set the limit " + plan.failed_limit->name,
                      if_refused("; ask for no more than supd's own hard limit"));
    case Step::nice: return cannot(fmt::format("set nice to {}", launch.nice.value_or(0)), needs_root);
    case Step::groups: return cannot(fmt::format("take the groups of uid {}", identity.uid), needs_root);
    case Step::user: return cannot(fmt::format("change to uid {}", identity.uid), needs_root);
    case Step::directory: return cannot("enter the directory " + printable(launch.directory));
    case Step::interpreter:
        return cannot("run " + program,
                      "; it exists, but the interpreter on its #! line, or its dynamic "
                      "loader, does not (a CRLF line ending can cause this)");
    default: break;
    }
    if (plan.error == EPERM && launch.confinement.capabilities)
        return cannot("run " + program,
                      "; if getcap shows capabilities on that file, add them to capabilities");
    if (plan.error != ENOENT || program.find('/') != std::string::npos) return cannot("run " + program);
    if (launch.has_secret_path) return cannot("run " + program, " (PATH is set by its env_file or a secret)");
    return cannot("run " + program, fmt::format(" (PATH is {})", printable(plan.search_path)));
}

}  // namespace

void Launch::set_env(std::string_view name, std::string_view value) {
    std::erase_if(env, [&](const std::string& entry) { return assigns(entry, name); });
    env.emplace_back(name).append("=").append(value);
}

Child::Child(std::unique_ptr<ChildPlan> plan) : plan_(std::move(plan)) {}
Child::Child(Child&&) noexcept = default;

Child& Child::operator=(Child&& other) noexcept {
    plan_.swap(other.plan_);
    pid_ = other.pid_;
    return *this;
}

Child::~Child() {
    if (plan_) wait();
    // The process is still running in the plan's memory. That happens only as supd exits.
    if (plan_ && pid_ > 0 && plan_->is_running != 0) std::ignore = plan_.release();
}

void Child::wait() {
    ChildPlan& plan = *plan_;
    Spawner* spawner = std::exchange(plan.spawner, nullptr);
    if (spawner == nullptr) return;
    if (pid_ > 0) spawner->exec_poller_.poll(plan.is_running);
    // Until it has descriptors of its own the child touches no file system, so this wait is short.
    while (pid_ > 0 && plan.is_running != 0) {
        wait_for_exec(plan, usual_exec_time);
        if (plan.progress->has_own_descriptors) break;
    }
    plan.progress->has_own_descriptors = true;  // or it has exited
    spawner->low_descriptors_.take_back(plan.loan);
}

std::optional<Result<>> Child::outcome() const {
    if (plan_->is_running != 0) return std::nullopt;
    if (std::exchange(plan_->restores_dumpable, false)) ::prctl(PR_SET_DUMPABLE, 1);
    if (plan_->failed == Step::none) return Result<>{};
    if (plan_->launch.foreground) reclaim_terminal(pid_);
    return child_error(*plan_);
}

Error Child::hang_error() const {
    const std::string& directory = plan_->launch.directory;
    return failure("it was still waiting for the file system of {}{}", shown_program(*plan_),
                   directory.empty() ? "" : " or of " + printable(directory));
}

Result<Child> Spawner::start(Launch launch) {
    if (launch.argv.empty()) return Error{"cannot run an empty command", EINVAL};
    if (!ignored_signals_) ignored_signals_ = find_ignored_signals();
    Child child{std::unique_ptr<ChildPlan>{new ChildPlan}};  // make_unique would clear the whole stack
    ChildPlan& plan = *child.plan_;
    plan.launch = std::move(launch);
    if (!plan.launch.foreground) {
        reserve_descriptors();
        if (low_descriptors_.null() < 0) return errno_error("cannot open /dev/null");
        plan.shares_descriptors = !inherited_;
        if (inherited_) plan.inherited = *inherited_;
    }
    if (const Result<> planned = plan_confinement(plan); !planned) return planned.error();
    plan_arguments(plan);
    plan_environment(plan);
    plan_descriptors(plan, low_descriptors_.null());
    plan.cgroup_procs = plan.launch.cgroup_procs;
    if (original_ && original_->soft != original_->hard) plan.descriptor_limit = &*original_;
    constexpr uint64_t ignored_by_nohup = uint64_t{1} << (SIGHUP - 1);
    plan.ignored_signals = *ignored_signals_ & ~(plan.launch.foreground ? ignored_by_nohup : 0);
    if (plan.launch.directory.empty()) plan.default_directory = default_directory_;
    if (plan.launch.progress != nullptr) plan.progress = plan.launch.progress;
    // A child's change of user marks the memory that it shares with us as not dumpable.
    plan.restores_dumpable = plan.launch.identity && ::prctl(PR_GET_DUMPABLE) == 1;
    // That mark must stay for as long as any such child shares the memory, so those go one at a time.
    const bool may_overlap =
        plan.launch.may_overlap && (sharing_works_ || plan.launch.foreground) && !plan.launch.identity;
    plan.spawner = this;
    const bool is_independent = borrow_descriptors(plan, low_descriptors_, may_overlap);
    child.pid_ = start_child(plan, waits_for_exec_);
    if (child.pid_ < 0 && (errno != EINVAL || waits_for_exec_)) return clone_error(plan);
    if (child.pid_ > 0 && may_overlap && is_independent) return child;
    child.wait();
    if (child.pid_ < 0) {
        // qemu's user emulation, which runs containers of another architecture, has only a plain vfork.
        waits_for_exec_ = true;
        return start_without_sharing(std::move(plan.launch));
    }
    const bool is_refused =
        plan.is_running == 0 && plan.failed == Step::unshare && plan.error != ENOMEM && plan.error != EMFILE;
    if (plan.shares_descriptors && plan.is_running == 0) sharing_works_ |= plan.failed != Step::unshare;
    if (!is_refused) return child;
    plan.progress->pid = 0;
    ::waitpid(child.pid_, nullptr, 0);
    return start_without_sharing(std::move(plan.launch));
}

Result<Child> Spawner::start_without_sharing(Launch launch) {
    if (!inherited_) inherited_ = inherited_descriptors();
    return start(std::move(launch));
}

std::vector<std::string> environment_of(Launch launch) {
    const auto plan = std::make_unique<ChildPlan>();
    plan->launch = std::move(launch);
    plan_environment(*plan);
    return {plan->envp.begin(), plan->envp.end() - 1};
}

Result<> set_own_oom_score_adj(const UniqueFd& file, int score) {
    if (write_all(file.get(), std::to_string(score))) return {};
    return oom_score_error(score, errno);
}

Error execute(Launch launch) {
    const auto plan = std::make_unique<ChildPlan>();
    plan->launch = std::move(launch);
    if (const Result<> planned = plan_confinement(*plan); !planned) return planned.error();
    plan_arguments(*plan);
    plan_environment(*plan);
    become_child(*plan);
    return child_error(*plan);
}

void reclaim_terminal(pid_t child) {
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
        const pid_t group = ::tcgetpgrp(fd);
        if (group <= 0) continue;
        // If the child was a shell, it may have given the terminal to a job that has ended too.
        if (group == child || (::kill(-group, 0) < 0 && errno == ESRCH)) ::tcsetpgrp(fd, ::getpgrp());
        return;
    }
}

}  // namespace supd::process
