#include "supd/process/families.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <map>
#include <set>

#include "supd/base/files.hpp"
#include "supd/process/leftovers.hpp"
#include "supd/process/reaper.hpp"
#include "support.hpp"

namespace supd::process {
namespace {

constexpr const char* cgroup_switch = "TEST_IN_CGROUP";

// A worker whose helper, started through `launcher`, is orphaned at once. The helper prints its pid.
std::string with_helper(std::string_view launcher, std::string_view before = "") {
    return fmt::format("({} sh -c '{} echo $$; exec sleep 60' &); exec sleep 60", launcher, before);
}

// The part of the daemon that drives Families.
class Driver {
public:
    Driver() {
        ::pthread_sigmask(SIG_SETMASK, nullptr, &usual_mask_);
        block_signals_and_adopt_orphans();
        const auto reaped = [this](const Exit& exit) {
            if (const auto main = families.reaped(exit.pid)) remains[main->slot] = main->family_remains;
        };
        const auto batch_ended = [this] {
            families.batch_ended();
            loop_->stop();
        };
        shared_->keeper_pid = ::getpid();
        reaper_ = std::move(*Reaper::create(*loop_, *shared_,
                                            {.reaped = reaped,
                                             .batch_began = [this] { families.batch_began(); },
                                             .batch_ended = batch_ended}));
        if (::getenv(cgroup_switch))
            REQUIRE(error_of(families.use_cgroups(spec::CgroupUse::required)) == "no error");
    }
    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;
    ~Driver() {
        for (const SavedFamily& family : families.save().families) families.kill(family.slot);
        run_until([&] { return families.save().families.empty(); });
        ::prctl(PR_SET_CHILD_SUBREAPER, 0);
        ::pthread_sigmask(SIG_SETMASK, &usual_mask_, nullptr);
    }

    // Returns the pid that the script prints.
    pid_t start(Slot slot, const std::string& script) {
        Launch launch = shell(script);
        launch.descriptors = {{STDOUT_FILENO, output.writer.get()}};
        const Result<Child> child = families.start(slot, launch);
        REQUIRE(error_of(child) == "no error");
        return parse_number<pid_t>(output.read_line()).value_or(0);
    }

    // Returns whether any of its family remains.
    bool crash(Slot slot) {
        remains.erase(slot);
        CHECK(families.signal_main(slot, SIGKILL));
        run_until([&] { return remains.contains(slot); });
        return remains[slot];
    }

    bool empties(Slot slot) {
        run_until([&] { return family_exited.contains(slot); });
        return family_exited.erase(slot) == 1;
    }

    template <typename Done>
    void run_until(const Done& done) {
        loop::Timer patience{*loop_, [this] { loop_->stop(); }};
        patience.start(20s);
        while (!done() && patience.is_running()) loop_->run();
    }

    Pipe output;
    std::map<Slot, bool> remains;
    std::set<Slot> family_exited;
    Spawner spawner;
    Families families{spawner, DaemonId::for_socket("test"), nullptr,
                      [this](Slot slot) { family_exited.insert(slot); }};

private:
    std::unique_ptr<SharedState> shared_ = std::make_unique<SharedState>();
    sigset_t usual_mask_{};
    std::unique_ptr<loop::Loop> loop_ = std::move(*loop::Loop::create());
    std::unique_ptr<Reaper> reaper_;
};

void sweeps_only_its_own(std::string_view launcher) {
    Driver driver;
    const pid_t helper = driver.start(0, with_helper(launcher));
    const pid_t siblings = driver.start(1, with_helper(launcher));
    CHECK(driver.crash(0));
    driver.families.sweep(0);
    CHECK(driver.empties(0));
    CHECK(!is_running(helper));
    CHECK(is_running(siblings));
}

// Loses the session, the variable and the limit.
constexpr std::string_view traceless = "setsid env -i prlimit --locks=unlimited";

// Its directory, or nothing without /proc or cgroup v2.
std::string cgroup_of_this_process() {
    const std::string mount =
        ::access("/sys/fs/cgroup/cgroup.procs", F_OK) == 0 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified";
    const Result<std::string> groups = read_file("/proc/self/cgroup", 1 << 16);
    if (!groups || !mentions(*groups, "0::")) return "";
    const std::string_view path = std::string_view{*groups}.substr(groups->rfind("0::") + 3);
    return mount + std::string{trim(path)};
}

bool can_make_cgroups() { return ::access(cgroup_of_this_process().c_str(), W_OK) == 0; }

}  // namespace

TEST_SUITE("families") {
    TEST_CASE("a worker that leaves nothing is over at once") {
        Driver driver;
        driver.start(0, "echo $$; exec sleep 60");
        CHECK(error_of(driver.families.start(0, shell("true"))) == "its last run has not ended");
        CHECK(!driver.crash(0));
        CHECK(driver.start(0, "echo $$; exec sleep 60") > 0);
    }

    TEST_CASE("a sweep finds a helper by any one piece of evidence, and spares a sibling's") {
        SUBCASE("its session") { sweeps_only_its_own("env -i prlimit --locks=unlimited"); }
        SUBCASE("its limit") { sweeps_only_its_own("setsid env -i"); }
        SUBCASE("its variable") { sweeps_only_its_own("setsid prlimit --locks=unlimited"); }
    }

    TEST_CASE("a helper with no evidence is found by its cgroup, and otherwise not waited for") {
        Driver driver;
        if (!driver.families.save().cgroup.empty()) {
            driver.start(0, with_helper(traceless));
            CHECK(driver.crash(0));
            driver.families.sweep(0);
            CHECK(driver.empties(0));
            return;
        }
        const pid_t helper =
            driver.start(0, fmt::format("{} sh -c 'echo $$; exec sleep 60' & wait", traceless));
        REQUIRE(helper > 0);
        CHECK(!driver.crash(0));
        ::kill(helper, SIGKILL);
        driver.run_until([&] { return ::kill(helper, 0) < 0; });
        CHECK(::kill(helper, 0) < 0);
    }

    TEST_CASE("a sweep wakes a stopped helper, and lets it clean up") {
        Driver driver;
        const pid_t helper = driver.start(
            0, R"(setsid sh -c 'trap "env echo cleaned; exit" TERM; echo $$; while :; do :; done' & wait)");
        REQUIRE(helper > 0);
        ::kill(helper, SIGSTOP);
        CHECK(driver.crash(0));
        driver.families.sweep(0);
        REQUIRE(driver.empties(0));
        driver.output.writer.reset();
        CHECK(driver.output.read_line() == "cleaned");
    }

    TEST_CASE("a sweep of only the orphans leaves each of them to stop its own children") {
        Driver driver;
        driver.start(0, R"(sh -c 'sleep 60 & trap "kill -KILL $!; wait $!; echo \$?; exit" TERM
                                  echo $$; while :; do :; done' & wait)");
        CHECK(driver.crash(0));
        driver.families.sweep(0, true);
        REQUIRE(driver.empties(0));
        CHECK(driver.output.read_line() == std::to_string(128 + SIGKILL));
    }

    TEST_CASE("KILL ends a helper that ignores TERM") {
        Driver driver;
        const pid_t helper = driver.start(0, with_helper("setsid", R"(trap "" TERM;)"));
        CHECK(driver.crash(0));
        driver.families.sweep(0);
        CHECK(is_running(helper));
        driver.families.kill(0);
        CHECK(driver.empties(0));
        CHECK(!is_running(helper));
    }

    TEST_CASE("KILL ends a family that keeps forking") {
        Driver driver;
        driver.start(0,
                     "for i in $(seq 300); do (setsid sleep 60 &); [ $i = 20 ] && echo $$; done; sleep 60");
        driver.families.kill(0);
        driver.run_until([&] { return driver.families.save().families.empty(); });
        CHECK(::waitpid(-1, nullptr, WNOHANG) == -1);
    }

    TEST_CASE("the children of an orphan that the keeper has only just reaped remain in the family") {
        Driver driver;
        const auto kill_and_reap = [](pid_t pid) {
            ::kill(pid, SIGKILL);
            REQUIRE(::waitpid(pid, nullptr, 0) == pid);
        };
        const pid_t helper = driver.start(0, "sh -c 'sleep 60 & echo $$; wait' & exec sleep 60");
        const pid_t main = driver.families.main_of(0);
        kill_and_reap(main);
        driver.families.batch_began();
        kill_and_reap(helper);
        REQUIRE(driver.families.reaped(main).value_or(Families::MainExit{}).family_remains);
        driver.families.batch_ended();
        driver.families.sweep(0);
        CHECK(driver.empties(0));
    }

    TEST_CASE("a member is known by descent, and a stranger is not") {
        Driver driver;
        const pid_t orphan = driver.start(0, with_helper("setsid"));
        const pid_t child = driver.start(1, "setsid sh -c 'echo $$; exec sleep 60' & wait");
        CHECK(driver.families.contains(0, orphan));
        CHECK(driver.families.contains(1, child));
        CHECK(!driver.families.family_of(::getppid()));
    }

    TEST_CASE("a sweep carries on after an upgrade") {
        Driver driver;
        const pid_t helper = driver.start(0, with_helper("setsid"));
        CHECK(driver.crash(0));
        SavedFamilies saved = driver.families.save();
        saved.cgroup.clear();  // which the first would remove too
        Families upgraded{driver.spawner, DaemonId::for_socket("test"), nullptr, {}};
        upgraded.restore(saved);
        upgraded.sweep(0);
        CHECK(driver.empties(0));
        CHECK(!is_running(helper));
    }
}

TEST_CASE("families work the same in a delegated cgroup, and leave no cgroup behind" *
          skip_unless(can_make_cgroups())) {
    REQUIRE_MESSAGE(can_make_cgroups(), "this test needs a writable cgroup v2");
    const std::string group = fmt::format("{}/supd-test-{}", cgroup_of_this_process(), ::getpid());
    REQUIRE(::mkdir(group.c_str(), 0755) == 0);
    CHECK(passes_after("--test-suite=families", [&] {
        const UniqueFd members{::open((group + "/cgroup.procs").c_str(), O_WRONLY | O_CLOEXEC)};
        return ::setxattr(group.c_str(), "user.delegate", "1", 1, 0) == 0 && write_all(members.get(), "0") &&
               ::setenv(cgroup_switch, "1", 1) == 0;
    }));
    CHECK(::rmdir(group.c_str()) == 0);
}

TEST_CASE("the process group is swept") {
    Driver driver;
    const pid_t helper = driver.start(0, "sleep 60 & echo $!; wait");
    CHECK(driver.crash(0));
    driver.families.sweep(0);
    CHECK(driver.empties(0));
    CHECK(!is_running(helper));
}

#ifndef SUPD_SANITIZE  // whose runtime cannot do without /proc
TEST_CASE("without /proc, a family is its process group" * skip_unless(::geteuid() == 0)) {
    REQUIRE_MESSAGE(::geteuid() == 0, "this test needs root");
    CHECK(passes_after("--test-case=the process group is swept", [] {
        return ::unshare(CLONE_NEWNS) == 0 &&
               ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
               ::mount("none", "/proc", "tmpfs", 0, nullptr) == 0;
    }));
}
#endif

TEST_CASE("a new supd clears what a killed one left, and nothing else") {
    const TemporaryDirectory directory;
    const std::string ours = directory.path + "/ours";
    const std::string others = directory.path + "/others";
    Pipe pids;
    // A supd that starts one worker, whose helper ignores TERM, and then waits to be killed.
    const auto start_supd = [&](const std::string& socket) {
        const pid_t supd = ::fork();
        if (supd == 0) {
            block_signals_and_adopt_orphans();
            Spawner spawner;
            Families families{spawner, DaemonId::for_socket(socket), nullptr, {}};
            Launch launch = shell(with_helper("setsid env -i", R"(trap "" TERM;)"));
            launch.descriptors = {{STDOUT_FILENO, pids.writer.get()}};
            if (const Result<Child> child = families.start(0, launch)) ::pause();
            ::_exit(1);
        }
        return std::pair{supd, parse_number<pid_t>(pids.read_line()).value_or(0)};
    };
    const auto kill_supd = [](pid_t supd) {
        CHECK((::kill(supd, SIGKILL) == 0 && ::waitpid(supd, nullptr, 0) == supd));
    };
    const auto [our_supd, our_helper] = start_supd(ours);
    const auto [other_supd, other_helper] = start_supd(others);

    CHECK(kill_leftovers(DaemonId::for_socket(ours), SearchDepth::quick, 10ms) == 0);
    kill_supd(our_supd);
    kill_supd(other_supd);
    CHECK(kill_leftovers(DaemonId::for_socket(ours), SearchDepth::quick, 10ms) >= 1);
    CHECK(!is_running(our_helper));
    CHECK(is_running(other_helper));
    CHECK(kill_leftovers(DaemonId::for_socket(others), SearchDepth::quick, 10ms) >= 1);
}

}  // namespace supd::process
