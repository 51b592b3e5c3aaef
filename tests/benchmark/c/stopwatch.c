/* stopwatch [-1] COMMAND...: prints COMMAND's launch-to-exit nanoseconds as the last line of stderr.
   With -1, COMMAND is PID 1 of a new namespace with its own /proc, set up before the clock starts. */
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include "bare.h"

int main(int argc, char** argv) {
    static volatile long launched;
    if (argc < 2) return 2;
    int pid1 = strcmp(argv[1], "-1") == 0, status;
    if (pid1 && (unshare(CLONE_NEWPID | CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))) {
        perror("stopwatch");
        return 126;
    }
    launched = now_ns();
    pid_t child = vfork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (pid1) {
            if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL)) _exit(126);
            launched = now_ns();
        }
        execv(argv[1 + pid1], argv + 1 + pid1);
        _exit(127);
    }
    if (waitpid(child, &status, 0) < 0) return 126;
    fprintf(stderr, "\n%ld\n", now_ns() - launched);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
