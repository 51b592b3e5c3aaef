/* nsinit COMMAND...: PID 1 of a sandbox. Reports 'L' (launched, with the pid), 'X' (COMMAND exited,
   with the wait status) and 'E' (the namespace is empty). */
#include "bare.h"

int main(int argc, char** argv) {
    long launched = now_ns(), child = vfork();
    if (child == 0) {
        sys(execve, argv[1], argv + 1, argv + argc + 1, 0);
        sys(exit, 127, 0, 0, 0);
    }
    report('L', child, launched);
    int status;
    for (long pid; (pid = sys(wait4, -1, &status, 0, 0)) > 0;)
        if (pid == child) report('X', status, now_ns());
    report('E', 0, now_ns());
    return 0;
}
