/* The least that running jobs can cost: no pipes, sessions, log or socket.
     spawnloop COUNT AT_ONCE COMMAND...   runs it COUNT times, and exits 1 if a run fails */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

int main(int argc, char** argv, char** env) {
    if (argc < 4) return 2;
    const int count = atoi(argv[1]), at_once = atoi(argv[2]);
    for (int number = 0; number < count + at_once; number++) {
        int status = 0;
        pid_t pid = 0;
        if (number >= at_once && (wait(&status) < 0 || status != 0)) return 1;
        if (number < count && posix_spawnp(&pid, argv[3], NULL, NULL, argv + 3, env) != 0) return 1;
    }
    return 0;
}
