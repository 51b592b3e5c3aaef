#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace supd::process {

// A child between clone and exec shares the daemon's `errno`, and runs while the daemon does. So it makes its
// system calls by this, which returns -errno and touches no memory. On other processors than these two, the
// daemon waits for the child instead.
#if defined(__x86_64__) || defined(__aarch64__)
inline constexpr bool raw_syscall_spares_errno = true;
#else
inline constexpr bool raw_syscall_spares_errno = false;
#endif

[[gnu::always_inline]] inline long raw_syscall_of_longs(long number, long a = 0, long b = 0, long c = 0,
                                                        long d = 0, long e = 0) {
#if defined(__x86_64__)
    register long r10 asm("r10") = d;
    register long r8 asm("r8") = e;
    asm volatile("syscall"
                 : "+a"(number)
                 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                 : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 asm("x8") = number;
    register long x0 asm("x0") = a;
    register long x1 asm("x1") = b;
    register long x2 asm("x2") = c;
    register long x3 asm("x3") = d;
    register long x4 asm("x4") = e;
    asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
    return x0;
#else
    const long result = ::syscall(number, a, b, c, d, e);
    return result < 0 ? -errno : result;
#endif
}

template <typename... Arguments>
[[gnu::always_inline]] inline long raw_syscall(long number, Arguments... arguments) {
    return raw_syscall_of_longs(number, (long)arguments...);
}

}  // namespace supd::process
