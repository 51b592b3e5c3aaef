#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>

#include "supd/process/exec_context.hpp"
#include "support.hpp"

namespace supd::process {
namespace {

bool refuse_call(uint32_t number, uint32_t error) {
    std::array<sock_filter, 4> filter{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{filter.size(), filter.data()};
    return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace

TEST_SUITE("spawn") {
    TEST_CASE("a child has its own session, and no signal blocked or ignored") {
        sigset_t blocked;
        sigset_t usual;
        sigfillset(&blocked);
        ::pthread_sigmask(SIG_SETMASK, &blocked, &usual);
        const auto on_pipe = std::signal(SIGPIPE, SIG_IGN);
        Spawner spawner;
        CHECK(output_of(spawner, {.argv = {"grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"}}) ==
              "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
        std::signal(SIGPIPE, on_pipe);
        ::pthread_sigmask(SIG_SETMASK, &usual, nullptr);
        CHECK(output_of(spawner, shell("set -- $(cat /proc/$$/stat); echo $(($1 - $6))")) == "0\n");
    }

    TEST_CASE("a child has only its own descriptors, whatever their numbers were") {
        const UniqueFd inherited{::fcntl(STDERR_FILENO, F_DUPFD, 40)};
        const UniqueFd zero{::open("/dev/zero", O_RDONLY | O_CLOEXEC)};
        const UniqueFd full{::open("/dev/full", O_RDONLY | O_CLOEXEC)};
        const UniqueFd high{::fcntl(zero.get(), F_DUPFD_CLOEXEC, 500)};
        Launch launch = shell(fmt::format("cd /proc/$$/fd; readlink 0 {} {} 31", zero.get(), full.get()));
        launch.descriptors = {{zero.get(), full.get()}, {full.get(), zero.get()}, {31, high.get()}};
        Spawner spawner;
        CHECK(output_of(spawner, launch) == "/dev/null\n/dev/full\n/dev/zero\n/dev/zero\n");
        // 3 is the directory that ls is reading.
        CHECK(output_of(spawner, {.argv = {"ls", "/proc/self/fd"}}) == "0\n1\n2\n3\n");
        // With close_range, the child copies only the start of the table, and not as far as descriptor 500.
        const std::string table = output_of(spawner, {.argv = {"grep", "FDSize", "/proc/self/status"}});
        CHECK((table == "FDSize:\t64\n") == (::syscall(SYS_close_range, ~0U, ~0U, 0) == 0));
        CHECK(::fcntl(inherited.get(), F_GETFD) == 0);
    }

    TEST_CASE("a descriptor that was lent to a child is not kept open") {
        Pipe pipe;
        UniqueFd high{::fcntl(pipe.writer.get(), F_DUPFD_CLOEXEC, 500)};
        pipe.writer.reset();
        Launch launch = shell("echo hello >&2");
        launch.descriptors = {{STDERR_FILENO, high.get()}};
        Spawner spawner;
        CHECK(output_of(spawner, launch).empty());
        high.reset();
        CHECK(pipe.read_line() == "hello");
        CHECK(pipe.read_line().empty());
    }

    TEST_CASE("a child gets its folder, umask, nice and limits, and the original limit on open files") {
        Spawner spawner{DescriptorLimit{100, 200}};
        Launch launch = shell("pwd; umask; nice; ulimit -Sn; ulimit -Hn; ulimit -St");
        launch.directory = "/dev";
        launch.umask = 027;
        launch.nice = 19;
        launch.limits = {{"cpu", RLIMIT_CPU, 50, 60}};
        CHECK(output_of(spawner, launch) == "/dev\n0027\n19\n100\n200\n50\n");
    }

    TEST_CASE("a failed start names the step and the cause, and leaves no child") {
        const TemporaryDirectory directory;
        Spawner spawner;
        const auto refusal = [&](const Launch& launch) { return error_of(spawn(spawner, launch)); };
        CHECK(refusal({.argv = {"absent"}, .env = {"PATH=/a:/b"}}) ==
              "cannot run absent: No such file or directory (PATH is /a:/b)");
        CHECK(refusal({.argv = {"/absent\n"}}) == "cannot run /absent\\n: No such file or directory");
        CHECK(refusal({.argv = {"true"}, .directory = "/absent"}) ==
              "cannot enter the directory /absent: No such file or directory");
        CHECK(mentions(refusal({.argv = {directory.write("plain", "")}}), "plain: Permission denied"));
        CHECK(mentions(refusal({.argv = {directory.write("crlf", "#!/bin/sh\r\n", 0755)}}), "its #! line"));
        CHECK(refusal({.argv = {"true"}, .limits = {{"core", RLIMIT_CORE, 2, 1}}}) ==
              "cannot set the limit core: Invalid argument");
        CHECK(refusal({}) == "cannot run an empty command");
        CHECK(::waitpid(-1, nullptr, WNOHANG) == -1);
    }
}

TEST_CASE("spawning works the same where close_range is refused") {
    for (const uint32_t error : {ENOSYS, EPERM}) {
        CHECK(passes_after("--test-suite=spawn", [&] { return refuse_call(SYS_close_range, error); }));
    }
}

TEST_CASE("passes_after fails if its filter matches no test") {
    const auto quietly = [] { return ::dup2(::open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO) >= 0; };
    CHECK(passes_after("--test-case=passed descriptors follow*", quietly));
    CHECK(!passes_after("--test-case=no test has this name", quietly));
}

TEST_CASE("a command is looked up from the child's folder, on its own PATH") {
    const TemporaryDirectory directory;
    directory.write("bare", "echo \"ran $1\"\n", 0755);
    Spawner spawner;
    CHECK(output_of(spawner, {.argv = {"bare", "$x"}, .env = {"PATH=/a:."}, .directory = directory.path}) ==
          "ran $x\n");
}

TEST_CASE("a child does not inherit the variables that were addressed to supd") {
    ::setenv("NOTIFY_SOCKET", "@supd", 1);
    ::setenv("ORDINARY", "kept", 1);
    Spawner spawner;
    Launch launch = shell("echo $NOTIFY_SOCKET,$ORDINARY");
    CHECK(output_of(spawner, launch) == ",kept\n");
    launch.inherit = InheritEnv::everything;
    CHECK(output_of(spawner, launch) == "@supd,kept\n");
    CHECK(output_of(spawner, {.argv = {"env"}, .inherit = InheritEnv::nothing, .env = {"A=1"}}) == "A=1\n");
    ::unsetenv("NOTIFY_SOCKET");
    ::unsetenv("ORDINARY");
}

TEST_CASE("passed descriptors follow systemd's convention") {
    const UniqueFd zero{::open("/dev/zero", O_RDONLY | O_CLOEXEC)};
    Launch launch = shell("echo $LISTEN_FDS $LISTEN_FDNAMES $((LISTEN_PID - $$)); readlink /proc/$$/fd/4");
    pass_descriptors(launch, {{"web", STDERR_FILENO}, {"stored", zero.get()}});
    Spawner spawner;
    CHECK(output_of(spawner, launch) == "2 web:stored 0\n/dev/zero\n");
}

TEST_CASE("env overrides env_file, which overrides the user's variables") {
    const TemporaryDirectory directory;
    spec::ExecContext exec_context;
    exec_context.user = "54321";
    exec_context.env_file = {{directory.write("env", "HOME=/file\nA=file\nB=file\n")}};
    exec_context.env = {{"A", std::string{"env"} + spec::instance_placeholder}, {"B", "env"}};
    const Result<Launch> launch = make_launch(exec_context, "7", {{"B", "supd"}});
    REQUIRE(launch);
    CHECK(join(launch->env, " ") == "A=env7 HOME=/file LOGNAME=54321 USER=54321 B=supd");

    exec_context.user = "no-such-user";
    CHECK(mentions(error_of(make_launch(exec_context, "", {})), R"(there is no user "no-such-user")"));
    exec_context.user = "4294967295";
    CHECK(mentions(error_of(make_launch(exec_context, "", {})), "there is no user"));
    exec_context.user = "0:no-such-group";
    CHECK(mentions(error_of(make_launch(exec_context, "", {})), R"(there is no group "no-such-group")"));
}

TEST_CASE("a child with another user keeps none of root's groups, and supd stays as it was" *
          skip_unless(::geteuid() == 0)) {
    REQUIRE_MESSAGE(::geteuid() == 0, "this test needs root");
    Launch launch = shell("id -u; id -G");
    launch.identity = find_account("54321:54322")->identity;
    Spawner spawner;
    CHECK(output_of(spawner, launch) == "54321\n54322\n");
    CHECK(::geteuid() == 0);
    CHECK(::prctl(PR_GET_DUMPABLE) == 1);
}

TEST_CASE("a tree that needs more descriptors than the limit is told the number") {
    CHECK(limit_warnings(1, 1).empty());
    const std::vector<std::string> shortfalls = limit_warnings(1, 4'000'000'000);
    REQUIRE(shortfalls.size() == 1);
    CHECK(mentions(shortfalls[0], "ulimit -n 4000000036"));
}

}  // namespace supd::process
