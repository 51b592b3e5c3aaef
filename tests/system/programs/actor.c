/* A worker for tests. It appends what happens to it to the file $JOURNAL, as "VERB NAME":
 *
 *   start      at once; it is then ready, and says so on descriptor 3 if that is for readiness
 *   stop       on TERM, after which it exits
 *   HUP, ...   on HUP, INT, QUIT or WINCH, which it survives
 *   message    with each line that comes on $SUPD_EVENTS_FD
 *
 * USR1 makes it exit 0, and USR2 exit 3. In a FILE's name, % stands for the worker's.
 *
 *   --hold FILE       is not ready while FILE exists; notes "ready" afterwards
 *   --fail FILE       exits 1 instead of becoming ready, if FILE exists
 *   --cleanup MS      takes this long to stop; notes "gone" afterwards
 *   --linger FILE     the same, for as long as FILE exists
 *   --stubborn        never stops
 *   --stop-status N   exits with N when it stops
 *   --deaf            does not read its messages
 *   --name NAME       in place of $SUPD_NAME
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { READY_FD = 3, TICK_MS = 5 };

static const char *name, *hold, *fail, *linger;
static int cleanup_ms, stop_status, stubborn, deaf;

static void note(const char* verb, const char* detail) {
    const char* journal = getenv("JOURNAL");
    int fd = journal ? open(journal, O_WRONLY | O_APPEND) : -1;
    if (fd < 0) return;
    dprintf(fd, "%s %s%s%s\n", verb, name, *detail ? " " : "", detail);
    close(fd);
}

static int exists(const char* file) {
    if (!file) return 0;
    char path[4096];
    int head = (int)strcspn(file, "%");
    snprintf(path, sizeof path, "%.*s%s%s", head, file, file[head] ? name : "",
             file[head] ? file + head + 1 : "");
    return access(path, F_OK) == 0;
}

static void obey(int number) {
    if (number == SIGUSR1) exit(0);
    if (number == SIGUSR2) exit(3);
    note(number == SIGTERM ? "stop" : sigabbrev_np(number), "");
    if (number != SIGTERM || stubborn) return;
    poll(NULL, 0, cleanup_ms);
    while (exists(linger)) poll(NULL, 0, TICK_MS);
    if (cleanup_ms || linger) note("gone", "");
    exit(stop_status);
}

static void read_options(int argc, char** argv) {
    const struct option options[] = {
        {"hold", 1, NULL, 'h'},    {"fail", 1, NULL, 'f'},        {"linger", 1, NULL, 'l'},
        {"cleanup", 1, NULL, 'c'}, {"stop-status", 1, NULL, 's'}, {"name", 1, NULL, 'n'},
        {"deaf", 0, &deaf, 1},     {"stubborn", 0, &stubborn, 1}, {0}};
    name = getenv("SUPD_NAME") ? getenv("SUPD_NAME") : "command";
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'h') hold = optarg;
        if (option == 'f') fail = optarg;
        if (option == 'l') linger = optarg;
        if (option == 'c') cleanup_ms = atoi(optarg);
        if (option == 's') stop_status = atoi(optarg);
        if (option == 'n') name = optarg;
        if (option == '?') exit(64);
    }
}

int main(int argc, char** argv) {
    read_options(argc, argv);
    int events = getenv("SUPD_EVENTS_FD") ? atoi(getenv("SUPD_EVENTS_FD")) : -1;
    int tells_ready = events != READY_FD && !getenv("LISTEN_FDS") && fcntl(READY_FD, F_GETFD) >= 0;

    const int caught[] = {SIGTERM, SIGUSR1, SIGUSR2, SIGHUP, SIGINT, SIGQUIT, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof caught / sizeof *caught; i++) sigaddset(&signals, caught[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    struct pollfd watch[] = {{signalfd(-1, &signals, 0), POLLIN, 0}, {deaf ? -1 : events, POLLIN, 0}};

    note("start", "");
    if (exists(fail)) return 1;
    char line[4096];
    size_t length = 0;
    for (int ready = 0;;) {
        if (!ready && !exists(hold)) {
            ready = 1;
            if (hold) note("ready", "");
            if (tells_ready && write(READY_FD, "\n", 1) != 1) return 65;
        }
        poll(watch, 2, ready ? -1 : TICK_MS);
        struct signalfd_siginfo info;
        if (watch[0].revents && read(watch[0].fd, &info, sizeof info) > 0) obey((int)info.ssi_signo);
        if (!watch[1].revents) continue;
        if (read(events, line + length, 1) != 1) {
            watch[1].fd = -1;
        } else if (line[length] == '\n' || ++length == sizeof line - 1) {
            line[length] = '\0';
            length = 0;
            note("message", line);
        }
    }
}
