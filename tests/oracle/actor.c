/* The worker that supd runs under test: actor SOCKET NAME [ID]
 *
 * It reports to the oracle over SOCKET and does what it is told, so the oracle
 * decides when it becomes ready and when and how it exits. It also exits when
 * the connection closes, so it cannot outlive the oracle.
 */
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { READY_FD = 3, NO_ORACLE = 99 };

static int oracle;
static sigset_t term;

static void say(const char* text) {
    if (send(oracle, text, strlen(text), MSG_NOSIGNAL) < 0) _exit(NO_ORACLE);
}

static void obey(char order) {
    switch (order) {
    case 'r':
        if (write(READY_FD, "\n", 1) != 1) say("cannot-write-fd-3");
        close(READY_FD);
        return;
    case 'k': raise(SIGKILL); return;
    case 't':
        signal(SIGTERM, SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &term, NULL);
        raise(SIGTERM);
        return;
    default: _exit(order - '0');
    }
}

/* Passes on one EXIT message. It reads no further, so that poll sees the next. */
static int pass_on_message(int fd) {
    char report[4096] = "heard ";
    for (size_t size = strlen(report); size < sizeof report - 1 && report[size - 1] != '\n'; ++size) {
        if (read(fd, &report[size], 1) != 1) return 0;
    }
    say(report);
    return 1;
}

int main(int argc, char** argv) {
    if (argc < 3) return NO_ORACLE;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);

    /* Should fd 3 be missing, keep our own descriptors from taking its place. */
    int placeholder[2];
    if (pipe(placeholder) < 0) return NO_ORACLE;

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
    oracle = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (connect(oracle, (struct sockaddr*)&address, sizeof address) < 0) return NO_ORACLE;

    char hello[256];
    snprintf(hello, sizeof hello, "start %d %s %s", (int)getpid(), argv[2], argc > 3 ? argv[3] : "");
    say(hello);

    const char* messages = getenv("SUPD_EVENTS_FD");
    struct pollfd watch[] = {{oracle, POLLIN, 0},
                             {signalfd(-1, &term, 0), POLLIN, 0},
                             {messages ? atoi(messages) : -1, POLLIN, 0}};
    for (;;) {
        if (poll(watch, 3, -1) < 0) continue;
        if (watch[2].revents && !pass_on_message(watch[2].fd)) watch[2].fd = -1;
        if (watch[1].revents) {
            watch[1].fd = -1; /* only the first request is reported */
            say("asked-to-stop");
        }
        if (watch[0].revents) {
            char order;
            if (recv(oracle, &order, 1, 0) != 1) return NO_ORACLE;
            obey(order);
        }
    }
}
