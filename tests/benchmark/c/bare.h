/* Raw system calls. With -DBARE (x86-64) there is no libc, so no start-up work precedes main(). */
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef BARE
__asm__(
    ".text\n.globl _start\n_start: mov (%rsp), %edi; lea 8(%rsp), %rsi; call main;"
    "mov %eax, %edi; mov $231, %eax; syscall");

static inline __attribute__((always_inline)) long sys4(long nr, long a, long b, long c, long d) {
    register long r10 __asm__("r10") = d;
    __asm__ volatile("syscall" : "+a"(nr) : "D"(a), "S"(b), "d"(c), "r"(r10) : "rcx", "r11", "memory");
    return nr;
}
#define vfork() sys4(SYS_vfork, 0, 0, 0, 0)
#else
#define sys4 syscall
#endif

#define sys(name, a, b, c, d) sys4(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d))
#define SIGBIT(s) (1UL << ((s)-1))

static inline long now_ns(void) {
    struct timespec t;
    sys(clock_gettime, CLOCK_MONOTONIC, &t, 0, 0);
    return t.tv_sec * 1000000000L + t.tv_nsec;
}

/* Appends one record to the sandbox's event file. PID 1's directory is the sandbox, so this needs no
   argument, variable or inherited descriptor, and every supervisor can exec the worker directly. */
static inline void report(int kind, int value, long ns) {
    struct {
        int kind, value;
        long ns;
    } event = {kind, value, ns};
    long fd = sys(openat, AT_FDCWD, "/proc/1/cwd/events", O_WRONLY | O_APPEND, 0);
    if (fd < 0) fd = sys(openat, AT_FDCWD, "events", O_WRONLY | O_APPEND, 0); /* dumb-init moves to / */
    sys(write, fd, &event, sizeof event, 0);
    sys(close, fd, 0, 0, 0);
}
