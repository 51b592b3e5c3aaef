/* refuse CALL[,CALL...] EPERM|ENOSYS COMMAND...: runs COMMAND as a sandbox or an old kernel would. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct {
    const char* name;
    unsigned number;
} calls[] = {{"close_range", SYS_close_range},
             {"clone3", SYS_clone3},
             {"pidfd_open", SYS_pidfd_open},
             {"pidfd_send_signal", SYS_pidfd_send_signal},
             {"pwritev2", SYS_pwritev2},
             {"unshare", SYS_unshare},
             {"memfd_create", SYS_memfd_create},
             {"epoll_pwait2", SYS_epoll_pwait2},
             {"faccessat2", SYS_faccessat2},
             {"openat2", SYS_openat2},
             {"statx", SYS_statx},
             {"getrandom", SYS_getrandom},
             {"landlock_create_ruleset", SYS_landlock_create_ruleset},
             {"landlock_restrict_self", SYS_landlock_restrict_self},
             {"rseq", SYS_rseq},
             {"io_uring_setup", SYS_io_uring_setup}};

static int refuse(const char* name, unsigned error) {
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (strcmp(calls[i].name, name) != 0) continue;
        struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, 0, 1),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
    }
    errno = EINVAL;
    return -1;
}

int main(int argc, char** argv) {
    if (argc < 4 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return 64;
    for (char* name = strtok(argv[1], ","); name; name = strtok(NULL, ",")) {
        if (refuse(name, strcmp(argv[2], "ENOSYS") == 0 ? ENOSYS : EPERM) == 0) continue;
        perror(name);
        return 64;
    }
    execvp(argv[3], argv + 3);
    perror(argv[3]);
    return 127;
}
