/* kill_after COUNT PID: kills a process just after its main thread has made COUNT more system calls.
 *
 * It prints a line once it has begun to count. It exits 0 after the kill, and 1 if the process has ended
 * first.
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

int main(int argc, char** argv) {
    if (argc != 3) return 64;
    long left = atol(argv[1]);
    pid_t pid = atoi(argv[2]);
    if (ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD) != 0 ||
        ptrace(PTRACE_INTERRUPT, pid, 0, 0) != 0) {
        perror("ptrace");
        return 64;
    }
    puts("counting");
    fflush(stdout);
    for (int status, is_in_call = 0; waitpid(pid, &status, __WALL) == pid && WIFSTOPPED(status);) {
        int is_call = WSTOPSIG(status) == (SIGTRAP | 0x80);
        is_in_call ^= is_call;
        if (is_call && !is_in_call && --left == 0) return kill(pid, SIGKILL);
        long signal = is_call || status >> 16 != 0 ? 0 : WSTOPSIG(status);
        ptrace(PTRACE_SYSCALL, pid, 0, signal);
    }
    return 1;
}
