/* The worker of the chaos run. It writes "NAME PID" to the FIFO $STARTS_FIFO, becomes ready in every way that
 * it is offered, and then misbehaves on demand:
 *
 *   USR1, USR2   exits 0, or 3
 *   URG          hangs: it ignores TERM, and feeds no watchdog
 *   IO           floods its output
 *   PWR          leaves orphans: some that end at once, some that stay, and some that ignore TERM
 *
 * It binds an abstract socket of its name, which its orphans inherit. If that is taken, something of an
 * earlier run is still alive, and it writes "NAME duplicate".
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { READY_FD = 9, ORPHANS = 6, FLOOD_BYTES = 96 * 1024, FEED_MS = 50 };

static int claim(const char* name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path + 1, name, sizeof address.sun_path - 2);
    return bind(socket(AF_UNIX, SOCK_DGRAM, 0), (struct sockaddr*)&address, sizeof address) == 0;
}

static void notify(char* text, int fd) {
    const char* path = getenv("NOTIFY_SOCKET");
    if (!path) return;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    if (*path == '@') address.sun_path[0] = 0;
    struct iovec part = {text, strlen(text)};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr message = {&address, offsetof(struct sockaddr_un, sun_path) + strlen(path), &part, 1};
    if (fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    }
    int channel = socket(AF_UNIX, SOCK_DGRAM, 0);
    sendmsg(channel, &message, 0);
    close(channel);
}

static void flood(void) {
    static char text[FLOOD_BYTES];
    int line_bytes = 20 << rand() % 14;
    for (int i = 0; i < FLOOD_BYTES; i++) text[i] = (i + 1) % line_bytes ? (char)(' ' + i % 200) : '\n';
    if (write(STDOUT_FILENO, text, sizeof text) < 0) exit(4);
}

static void leave_orphans(void) {
    char title[16];
    snprintf(title, sizeof title, "of-%d", getpid());
    if (fork() != 0) return;
    prctl(PR_SET_NAME, title);
    for (int count = 0; count < ORPHANS; count++) {
        if (fork() != 0) continue;
        if (count > 1) _exit(0);
        if (count == 1) setsid();
        if (count == 1 && getpid() % 4 == 0) signal(SIGTERM, SIG_IGN);
        for (;;) pause();
    }
    _exit(0);
}

int main(void) {
    sigset_t signals;
    sigemptyset(&signals);
    const int numbers[] = {SIGUSR1, SIGUSR2, SIGURG, SIGIO, SIGPWR};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(&signals, numbers[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGCHLD, SIG_IGN);
    srand(getpid());

    const char* name = getenv("SUPD_NAME");
    int fifo = open(getenv("STARTS_FIFO"), O_WRONLY);
    if (!claim(name)) dprintf(fifo, "%s duplicate\n", name);
    dprintf(fifo, "%s %d\n", name, getpid());
    close(fifo);

    if (getenv("FDSTORE")) notify("FDSTORE=1", memfd_create("state", 0));
    notify("READY=1", -1);
    dprintf(READY_FD, "\n");
    dprintf(STDOUT_FILENO, "serving\n");

    const struct timespec pause_to_feed = {0, FEED_MS * 1000000};
    for (int feeds = getenv("WATCHDOG_USEC") != NULL;;) {
        int number = sigtimedwait(&signals, NULL, feeds ? &pause_to_feed : NULL);
        if (number == SIGUSR1) return 0;
        if (number == SIGUSR2) return 3;
        if (number == SIGIO) flood();
        if (number == SIGPWR) leave_orphans();
        if (number == SIGURG) {
            signal(SIGTERM, SIG_IGN);
            feeds = 0;
        }
        if (feeds) notify("WATCHDOG=1", -1);
    }
}
