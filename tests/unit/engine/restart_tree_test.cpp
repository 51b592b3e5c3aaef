// `restart_tree`, and the actions of `[daemon] signals`.

#include <csignal>

#include "simulation.hpp"

using namespace supd;
using namespace supd::test;

namespace {

engine::ReloadTree restart_from(const std::string& file) {
    return {.root = tree_of(file).root, .restarts = true};
}

engine::Signalled chosen(int signal, spec::SignalAction action) {
    return {.signal = signal, .action = action};
}

}  // namespace

TEST_CASE("restart_tree stops every child in order, and starts those of the new file") {
    Simulation sim{abc("")};
    sim.boot();
    CHECK(sim.command(restart_from("worker.b = {}\nworker.d = {}")) ==
          "stop c, stop b, stop a, start b, start d, ok");
    CHECK(!sim.has("a"));
}

TEST_CASE("restart_tree forgets stops by hand and counts of restarts") {
    Simulation sim{abc("")};
    sim.boot();
    sim.crash("c");
    REQUIRE(sim.node("c").restarts == 1);
    sim.command(request::Stop{{"a"}});
    CHECK(sim.command(restart_from(abc(""))) == "stop c, stop b, start a, start b, start c, ok");
    CHECK(sim.node("c").restarts == 0);
    sim.command(request::Stop{{"root"}});
    CHECK(sim.command(restart_from(abc(""))) == "start a, start b, start c, ok");
}

TEST_CASE("restart_tree leaves out what a boot would") {
    const std::string file = "worker.a = { start_at_boot = false }\nworker.b = {}";
    Simulation sim{file};
    sim.boot();
    sim.command(request::Start{{"a"}});
    CHECK(sim.command(restart_from(file)) == "stop b, stop a, start b, ok");
}

TEST_CASE("restart_tree during the boot starts the new tree once") {
    Simulation sim{"worker.a = { ready = 'notify' }\nworker.b = {}"};
    sim.next("a", never_ready);
    sim.boot(1s);
    CHECK(sim.command(restart_from("worker.b = {}")) == "stop a, start b, ok");
}

TEST_CASE("a reload during restart_tree gives the restart its newer file") {
    Simulation sim{"worker.a = {}"};
    sim.next("a", ignores_stop);
    sim.boot();
    CHECK(sim.command(restart_from("worker.b = {}"), 1s) == "stop a");
    CHECK(sim.reload("worker.a = {}\nworker.c = {}") == "[4s] kill a, start a, start c, ok, ok");
}

TEST_CASE("a stop signal during restart_tree starts nothing, and supd exits 0") {
    Simulation sim{"worker.a = {}"};
    sim.next("a", ignores_stop);
    sim.boot();
    sim.command(restart_from("worker.a = {}"), 1s);
    CHECK(sim.signal(SIGTERM) == "[4s] kill a, exit 0, error");
}

TEST_CASE("a signal does what was chosen for it") {
    using enum spec::SignalAction;
    Simulation sim{abc("")};
    sim.boot();
    CHECK(sim.send(chosen(SIGTERM, ignore)).empty());
    CHECK(sim.send(chosen(SIGUSR2, reopen_logs)) == "reopen the logs");
    CHECK(sim.send(chosen(SIGHUP, restart_tree)) == "read the file to restart");
    CHECK(sim.send(chosen(SIGWINCH, stop)) == "stop c, stop b, stop a, exit 0");
}

TEST_CASE("after a chosen stop, a second INT kills nothing and HUP restarts nothing") {
    using enum spec::SignalAction;
    Simulation sim{"worker.a = {}"};
    sim.always("a", ignores_stop);
    sim.boot();
    CHECK(sim.send(chosen(SIGINT, stop), 1s) == "stop a");
    CHECK(sim.send(chosen(SIGHUP, restart_tree), 1s).empty());
    CHECK(sim.send(chosen(SIGINT, stop)) == "[3s] kill a, exit 0");
}

TEST_CASE("COMMAND gets a signal, whatever was chosen for it") {
    Simulation sim{"worker.a = {}"};
    sim.boot_with_command();
    CHECK(sim.send(chosen(SIGHUP, spec::SignalAction::restart_tree)) == "HUP to COMMAND, stop a, exit 129");
}
