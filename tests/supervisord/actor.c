/* The program that every scenario runs. It ignores its arguments, which the oracle reads from /proc.
 *
 * It reports each signal to the oracle and does what it is told, so the oracle decides what it prints, and
 * when and how it exits.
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

enum { NO_ORACLE = 99, BAD_EVENT = 98, MESSAGE_SIZE = 8192 };
enum { ORACLE, SIGNALS, EVENTS, WATCHED };

static struct pollfd watch[WATCHED] = {{-1, POLLIN, 0}, {-1, POLLIN, 0}, {-1, POLLIN, 0}};
static char message[MESSAGE_SIZE];

static void put(int fd, const char* text) {
    if (write(fd, text, strlen(text)) < 0) _exit(NO_ORACLE);
}

static void connect_to_oracle(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "/usr/local/oracle"};
    watch[ORACLE].fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (connect(watch[ORACLE].fd, (struct sockaddr*)&address, sizeof address) < 0) _exit(NO_ORACLE);
}

static void report_signal(void) {
    struct signalfd_siginfo info;
    if (read(watch[SIGNALS].fd, &info, sizeof info) != sizeof info || info.ssi_signo == SIGCHLD) return;
    snprintf(message, sizeof message, "s%u", info.ssi_signo);
    put(watch[ORACLE].fd, message);
}

static void report_event(void) {
    message[0] = 'e';
    if (!fgets(message + 1, MESSAGE_SIZE / 2, stdin)) {
        watch[EVENTS].fd = -1;
        return;
    }
    const char* field = strstr(message, " len:");
    size_t length = field ? strtoul(field + strlen(" len:"), NULL, 10) : MESSAGE_SIZE;
    char* payload = message + strlen(message);
    if (length >= MESSAGE_SIZE / 2 || fread(payload, 1, length, stdin) != length) _exit(BAD_EVENT);
    payload[length] = '\0';
    put(watch[ORACLE].fd, message);
    put(STDOUT_FILENO, "RESULT 2\nOKREADY\n");
}

static void die_of(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
}

static void obey(void) {
    ssize_t length = read(watch[ORACLE].fd, message, sizeof message - 1);
    if (length <= 0) _exit(NO_ORACLE);
    message[length] = '\0';
    const char* argument = message + 1;
    switch (message[0]) {
    case '1': put(STDOUT_FILENO, argument); return;
    case '2': put(STDERR_FILENO, argument); return;
    case 'p': put(watch[ORACLE].fd, "p"); return;
    case 'k': die_of(atoi(argument)); return;
    case 'l':
        watch[EVENTS].fd = STDIN_FILENO;
        put(STDOUT_FILENO, "READY\n");
        return;
    case 'f':
        if (fork() != 0) return;
        close(watch[ORACLE].fd);
        connect_to_oracle();
        return;
    default: _exit(atoi(argument));
    }
}

int main(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    watch[SIGNALS].fd = signalfd(-1, &all, 0);
    connect_to_oracle();

    /* Orders come last, so the answer to a ping shows that all that was sent before it has been reported. */
    for (;;) {
        if (poll(watch, WATCHED, -1) < 0) continue;
        if (watch[SIGNALS].revents) {
            report_signal();
        } else if (watch[EVENTS].revents) {
            report_event();
        } else {
            obey();
        }
    }
}
