/* floorlog COMMAND...: the floor for logs. Copies COMMAND's lines to stdout behind a timestamp,
   with a large pipe, one clock reading and one write per read, and a nap when input is thin. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CHUNK = 1 << 17, STAMP = 27 };
static char in[CHUNK], out[CHUNK * (STAMP + 1)];

int main(int argc, char** argv) {
    int fds[2];
    if (argc < 2 || pipe2(fds, O_CLOEXEC)) return 2;
    fcntl(fds[0], F_SETPIPE_SZ, 1 << 20);
    if (fork() == 0) {
        dup2(fds[1], 1);
        execv(argv[1], argv + 1);
        _exit(127);
    }
    close(fds[1]);
    int line_start = 1;
    for (ssize_t n; (n = read(fds[0], in, CHUNK)) > 0;) {
        char stamp[64], *to = out;
        struct timespec t;
        clock_gettime(CLOCK_REALTIME, &t);
        sprintf(stamp + strftime(stamp, 32, "%F %T", gmtime(&t.tv_sec)), ".%06d ", (int)(t.tv_nsec / 1000));
        for (char *from = in, *end; from < in + n; from = end) {
            if (line_start) to = mempcpy(to, stamp, STAMP);
            char* newline = memchr(from, '\n', in + n - from);
            end = newline ? newline + 1 : in + n;
            to = mempcpy(to, from, end - from);
            line_start = newline != NULL;
        }
        if (write(1, out, to - out) != to - out) return 1;
        if (n < CHUNK / 4) usleep(200);
    }
    return 0;
}
