// Signals to supd, and the COMMAND of `supd FILE -- COMMAND`.

#include <csignal>

#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

namespace {

const char* const one_worker = "worker.a = { ready = 'notify' }";

}  // namespace

TEST_CASE("TERM, INT, QUIT and a hang-up stop the tree in order") {
    for (const engine::Signalled signal : {engine::Signalled{SIGTERM}, {SIGINT}, {SIGQUIT}, {SIGHUP, true}}) {
        Simulation sim{abc("")};
        sim.boot();
        CHECK(sim.signal(SIGUSR1).empty());
        CHECK(sim.send(signal) == "stop c, stop b, stop a, exit 0");
    }
}

TEST_CASE("HUP reloads the file, and is passed on only to supervisor processes") {
    Simulation sim{"worker.a = {}\nsupervisor.branch = { file = 'branch.toml' }"};
    sim.boot();
    CHECK(sim.signal(SIGHUP) == "read the file, HUP to branch");
}

TEST_CASE("only a second INT kills the tree") {
    Simulation sim{one_worker};
    sim.always("a", ignores_stop);
    sim.boot();
    CHECK(sim.signal(SIGTERM, 1s) == "stop a");
    CHECK(sim.signal(SIGTERM, 1s).empty());
    CHECK(sim.signal(SIGINT, 1s).empty());
    CHECK(sim.signal(SIGINT) == "kill a, exit 1");
}

TEST_CASE("INTs within 250 ms are one, and a key that is held down still kills the tree") {
    Simulation sim{one_worker};
    sim.always("a", ignores_stop);
    sim.boot();
    CHECK(sim.signal(SIGINT, 1ms) == "stop a");
    CHECK(sim.signal(SIGINT, 248ms).empty());
    CHECK(sim.signal(SIGINT, 1ms).empty());
    CHECK(sim.signal(SIGINT) == "kill a, exit 1");
}

TEST_CASE("shutdown_timeout holds for a COMMAND that ignores TERM, but an INT sets no deadline") {
    Simulation sim{std::string{"daemon.shutdown_timeout = '2s'\n"} + one_worker};
    sim.boot_with_command(ignores_stop);
    CHECK(sim.signal(SIGINT) == "INT to COMMAND");
    CHECK(sim.signal(SIGTERM, 1s) == "TERM to COMMAND");
    CHECK(sim.signal(SIGTERM) == "TERM to COMMAND, [1s] kill COMMAND, stop a, exit 137");
}

TEST_CASE("COMMAND starts once the tree is up, and its exit stops the tree and gives supd's status") {
    Simulation sim{one_worker};
    sim.always("a", slow);
    CHECK(sim.boot_with_command() == "start a, [1s] start COMMAND");
    CHECK(sim.command(request::Restart{{"root"}}) == "stop a, [1s] start a, [2s] ok");
    CHECK(sim.exit_command(7) == "stop a, [1s] exit 7");
}

TEST_CASE("a COMMAND that cannot be executed stops the tree") {
    CHECK(Simulation{one_worker}.boot_with_command(missing) == "start a, start COMMAND, stop a, exit 127");
}

TEST_CASE("COMMAND does not start if the tree fails to, or is stopped first") {
    Simulation failing{one_worker};
    failing.always("a", missing);
    CHECK(failing.boot_with_command() == "start a, exit 1");

    Simulation stopped{one_worker};
    stopped.always("a", slow);
    stopped.boot_with_command({}, 500ms);
    CHECK(stopped.signal(SIGTERM) == "stop a, [1s] exit 0");
}

TEST_CASE("while COMMAND runs, every signal goes to it, and only its exit stops the tree") {
    Simulation deaf{one_worker};
    deaf.boot_with_command(ignores_stop);
    for (const int signal : {SIGHUP, SIGUSR1, SIGTERM, SIGINT, SIGINT})
        CHECK(deaf.signal(signal) == signal_name(signal) + " to COMMAND");

    Simulation sim{one_worker};
    sim.boot_with_command(slow);
    CHECK(sim.signal(SIGTERM) == "TERM to COMMAND, [1s] stop a, exit 143");
}

TEST_CASE("a shutdown stops COMMAND before the tree, and kills it if it ignores TERM") {
    const auto shutdown = [](const std::string& keys, const sim::Behaviour& command, bool force) {
        Simulation sim{keys + one_worker};
        sim.boot_with_command(command);
        return sim.command(request::Shutdown{force});
    };
    CHECK(shutdown("", slow, false) == "stop COMMAND, [1s] stop a, exit 143, ok");
    CHECK(shutdown("", ignores_stop, false) == "stop COMMAND, [10s] kill COMMAND, stop a, exit 137, ok");
    CHECK(shutdown("daemon.shutdown_timeout = '2s'\n", ignores_stop, false) ==
          "stop COMMAND, [2s] kill COMMAND, stop a, exit 137, ok");
    CHECK(shutdown("", ignores_stop, true).starts_with("stop COMMAND, kill COMMAND, "));
}

TEST_CASE("what COMMAND leaves behind is swept, and then killed, before the tree stops") {
    Simulation sim{one_worker};
    sim.boot_with_command({.family_time_to_stop = 1s});
    CHECK(sim.exit_command(0) == "sweep COMMAND, [1s] stop a, exit 0");

    Simulation deaf{one_worker};
    deaf.boot_with_command({.family_time_to_stop = forever});
    CHECK(deaf.exit_command(3) == "sweep COMMAND, [5s] kill COMMAND, stop a, exit 3");
}

TEST_CASE("when root gives up, COMMAND is stopped, and supd exits 1") {
    Simulation sim{std::string{"supervisor.root = { intensity = 0 }\n"} + one_worker};
    sim.boot_with_command(slow);
    CHECK(sim.crash("a") == "stop COMMAND, [1s] exit 1");
}
