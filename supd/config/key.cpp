#include "key.hpp"
#include "supd/base/words.hpp"

namespace supd::config {
namespace {

// The keys of systemd, supervisord, Compose, PM2, Kubernetes and OTP. A list has them in lower case, and with
// no "_" or "-".
struct ForeignKeys {
    std::string_view theirs;
    std::string_view ours;
};

// For a table that has our key.
constexpr ForeignKeys renamed_keys[] = {
    {" args cmd entrypoint exec execstart run script test ", "command"},
    {" environment envs envvars vars ", "env"},
    {" dotenv environmentfile envfiles ", "env_file"},
    {" chdir cwd dir workdir workingdir workingdirectory ", "directory"},
    {" cachedirectory logsdirectory runtimedirectory statedirectory ", "directories"},
    {" autorestart respawn restartpolicy ", "restart"},
    {" count numprocesses numprocs replicas scale ", "instances"},
    {" maxrestarts startlimitburst ", "intensity"},
    {" maxseconds startlimitintervalsec ", "period"},
    {" killtimeout stopgraceperiod stoptimeout stopwaitsecs timeoutstopsec ", "shutdown"},
    {" killsignal ", "stop_signal"},
    {" execstop prestop stop ", "stop_command"},
    {" beforestart execstartpre init initcontainers prepare prestart setup ", "before_start"},
    {" afterexit afterstop execstoppost finish onexit poststop ", "after_exit"},
    {" pidfile pidpath ", "pid_file"},
    {" notifyaccess ", "notify_from"},
    {" timeoutstartsec ", "start_timeout"},
    {" exitcodes successexitstatus ", "success"},
    {" healthcheck liveness livenessprobe ", "health"},
    {" readiness readinessprobe startupprobe waitready ", "ready"},
    {" cron crontab oncalendar ", "schedule"},
    {" activedeadlineseconds runtimemaxsec ", "max_runtime"},
    {" randomizeddelaysec ", "jitter"},
    {" tz ", "timezone"},
    {" watchdogsec ", "watchdog"},
    {" rlimits ulimits ", "limits"},
    {" maxmemory maxmemoryrestart memlimit memory memorylimit memorymax ", "memory_max"},
    {" pidslimit pidsmax tasksmax ", "processes_max"},
    {" ambientcapabilities capabilityboundingset capadd caps ", "capabilities"},
    {" nonewprivileges nonewprivs ", "no_new_privileges"},
    {" readwritepaths writeable ", "writable"},
    {" oomscoreadjust ", "oom_score_adj"},
    {" runas uid ", "user"},
    {" log logfile logging outfile standardoutput stdout stdoutlogfile ", "output"},
    {" errorfile standarderror stderrlogfile ", "stderr"},
    {" listenstream sockets ", "listen"},
    {" failurethreshold retries ", "failures"},
    {" periodseconds ", "interval"},
    {" httpget url ", "http"},
    {" programs workers ", "children"},
    {" app apps process processes program programs service services ", "worker"},
    {" group groups ", "supervisor"},
    {" supervisord ", "daemon"},
};

// What to do in place of a key that has no counterpart in its table.
constexpr ForeignKeys advice_for_keys[] = {
    {" after before dependencies depends dependson needs priority requires wants ",
     "a supervisor starts its children in order, so list what is needed first"},
    {" afterstart execstartpost poststart ", R"(make it a later worker with ready = "exit")"},
    {" onfailure ",
     "have another worker list this one in monitors, and give that one on_down = { command = ... }"},
    {" count numprocesses numprocs replicas scale ",
     R"(put the worker below a supervisor with strategy = "simple_one_for_one" and instances = N)"},
    {" maxrestarts startlimitburst startlimitintervalsec ",
     "set intensity and period on the worker's supervisor"},
    {" restartdelay restartsec ", R"(set backoff = { min = "1s" } on the worker's supervisor)"},
    {" initialdelayseconds minuptime startperiod startsecs ",
     "say when the worker has started with ready, and how long that may take with start_timeout"},
    {" type oneshot ",
     R"(use ready = "notify" for a program that sends READY=1, ready = "exit" for a one-shot task, or pid_file for one that forks)"},
    {" daemon daemonize forking ",
     "keep the program in the foreground, or set pid_file to the file where it writes its pid"},
    {" killasgroup ", "remove it, as supd always ends every process that a worker has started"},
    {" killmode stopasgroup ",
     R"(write stop_scope = "family" to send the stop signal to every process of the worker)"},
    {" redirectstderr ", "remove it, as stderr goes with stdout unless the key stderr is set"},
    {" stdoutlogfilebackups stdoutlogfilemaxbytes ",
     R"(write output = { file = "app.log", max_size = "10MB", keep = 5 })"},
    {" gid group ", R"(write user = "USER:GROUP")"},
    {" expose port ports ",
     "give the program its port in env or in its command, or have supd open it with listen"},
    {" limitcore limitmemlock limitnofile limitnproc ", "write limits = { nofile = 4096 }, or the like"},
    {" cpuquota cpus ", "write cpu_max = 0.5 for half a core"},
    {" capdrop ", "list those that it keeps in capabilities, or write capabilities = [] for none"},
    {" allowprivilegeescalation ", "write no_new_privileges = true"},
    {" protectsystem readonly readonlypaths readonlyrootfilesystem ",
     "list the only paths that it may write to in writable"},
    {" cronrestart ", "give a schedule to another worker, which runs supctl restart"},
    {" every onunitactivesec ", R"(write schedule = { every = "5m" })"},
    {" disable disabled ", "write enabled = false to leave it out, or autostart = false to start it by hand"},
    {" loadcredential secret secrets ", R"(write env = { NAME = { file = "path" } })"},
    {" execreload reload reloadsignal ", "send the signal with supctl signal"},
    {" description name ", "the name is in the header, as in [worker.NAME], and a comment can describe it"},
    {" include ", "move it to the top of the file, above the first table"},
};

std::string advice_for(std::string_view name, const std::vector<std::string>& known) {
    std::string plain = keyword_form(name);
    std::erase(plain, '_');
    for (const auto& [theirs, ours] : renamed_keys) {
        if (is_listed(plain, theirs) && std::ranges::count(known, ours) > 0) return did_you_mean(ours, known);
    }
    // One of ours in another case, as [Daemon] is.
    if (std::ranges::count(known, keyword_form(name)) > 0) return did_you_mean(name, known);
    for (const auto& [theirs, advice] : advice_for_keys) {
        if (is_listed(plain, theirs)) return fmt::format("; {}", advice);
    }
    const std::string guess = did_you_mean(name, known);
    return guess.empty() ? "; its keys are " + list_in_words(known, "and", known.size()) : guess;
}

}  // namespace

std::string describe_unknown_key(std::string_view name, std::string_view table,
                                 const std::vector<std::string>& known) {
    return fmt::format(R"(unknown key "{}" in {}{})", name, table, advice_for(name, known));
}

void refuse_unknown_key(const Value& member, std::string_view table, const std::vector<std::string>& known) {
    member.refuse_key(describe_unknown_key(member.name(), table, known));
}

}  // namespace supd::config
