/* The least a single-threaded supervisor can do: no configuration, sessions, pipes or socket.
     floor N COMMAND...   keeps N copies running; SIGTERM stops them all at once
     floor 0 COMMAND...   runs it once and exits as it did
     floor                prints one line: the least a status command can cost */
#include "bare.h"

static char **command, **env;

static __attribute__((noinline)) long spawn(void) {
    static unsigned long none;
    long pid = vfork();
    if (pid == 0) {
        sys(rt_sigprocmask, SIG_SETMASK, &none, 0, 8);
        sys(execve, command[0], command, env, 0);
        sys(exit, 127, 0, 0, 0);
    }
    return pid;
}

int main(int argc, char** argv) {
    if (argc < 3) return sys(write, 1, "up\n", 3, 0) != 3;
    command = argv + 2;
    env = argv + argc + 1;
    int n = 0, status = 0;
    for (char* digit = argv[1]; *digit; digit++) n = n * 10 + *digit - '0';
    if (n == 0) {
        sys(wait4, spawn(), &status, 0, 0);
        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }

    unsigned long wanted = SIGBIT(SIGCHLD) | SIGBIT(SIGTERM);
    sys(rt_sigprocmask, SIG_BLOCK, &wanted, 0, 8);
    sys(setpgid, 0, 0, 0, 0);
    while (n--) spawn();
    siginfo_t info;
    for (long sig; (sig = sys(rt_sigtimedwait, &wanted, &info, 0, 8)) != SIGTERM;) {
        /* Waiting for one pid is O(1); wait4(-1) walks every child, so it comes second. */
        if (sig == SIGCHLD && sys(wait4, info.si_pid, 0, WNOHANG, 0) > 0) spawn();
        while (sys(wait4, -1, 0, WNOHANG, 0) > 0) spawn();
    }
    sys(kill, -sys(getpid, 0, 0, 0, 0), SIGTERM, 0, 0);
    while (sys(wait4, -1, 0, 0, 0) > 0) {
    }
    return 0;
}
