#include <unistd.h>
#include <csignal>
#include <cstdio>

#include "invariant.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "trial.hpp"

using namespace supd;

namespace {

constexpr std::string_view usage =
    R"(usage: simulator FIRST LAST   tries the tree of each seed from FIRST to LAST
       simulator SEED         replays one, and tells all that happens
)";
constexpr uint64_t seeds_for_each_with_snapshots = 50;
constexpr uint64_t seeds_for_each_with_crashes = 5;
constexpr uint64_t seeds_for_each_with_every_crash = 100;
constexpr uint64_t most_failures = 10;
constexpr unsigned most_seconds_for_seed = 60;  // ends a loop within one event

std::string crash_message;

void print_seed(int signal) {
    (void)write_all(STDOUT_FILENO, crash_message);
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

// Returns their number. In most runs they are rare, so that records pile up between two of them.
size_t try_crashes(uint64_t seed, bool verbose) {
    simulator::Trial trial{.seed = seed, .verbose = verbose, .has_daemon = true};
    if (verbose) fmt::print("\nThe same tree, with a queue of actions and a journal:\n");
    const simulator::Outcome uncrashed = simulator::run(trial);
    if (verbose) fmt::print("\nThe same again, with crashes:\n");
    trial.crash_percent = seed % seeds_for_each_with_every_crash == 0 ? 100 : 5;
    const simulator::Outcome crashed = simulator::run(trial);
    simulator::require(crashed.digest == uncrashed.digest,
                       "a crash of the daemon changes what happens after it");
    return crashed.crashes;
}

size_t try_seed(uint64_t seed, bool verbose) {
    const simulator::Outcome plain = simulator::run({.seed = seed, .verbose = verbose});
    if (seed % seeds_for_each_with_snapshots == 0) {
        if (verbose) fmt::print("\nThe same again, with snapshots:\n");
        const simulator::Outcome restored =
            simulator::run({.seed = seed, .verbose = verbose, .restores = true});
        simulator::require(restored.digest == plain.digest, "a snapshot changes what happens after it");
    }
    return plain.events;
}

}  // namespace

int main(int argc, char** argv) {
    const auto first = parse_number<uint32_t>(argc == 2 || argc == 3 ? argv[1] : "");
    const auto last = parse_number<uint32_t>(argv[argc - 1]);
    if (!first || !last || *first > *last) {
        fmt::print(stderr, "{}", usage);
        return 2;
    }
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    for (const int signal : {SIGSEGV, SIGABRT, SIGTERM, SIGALRM}) std::signal(signal, print_seed);
    uint64_t seed = *first;
    uint64_t failures = 0;
    size_t events = 0;
    size_t crashes = 0;
    for (; seed <= *last && failures < most_failures; ++seed) {
        crash_message = fmt::format("seed {0}: cut short; replay with `{1} {0}`\n", seed, argv[0]);
        ::alarm(most_seconds_for_seed);
        try {
            events += try_seed(seed, argc == 2);
            if (seed % seeds_for_each_with_crashes == 0) crashes += try_crashes(seed, argc == 2);
        } catch (const std::exception& error) {
            fmt::print("seed {0}: {1}; replay with `{2} {0}`\n", seed, error.what(), argv[0]);
            ++failures;
        }
    }
    fmt::print("{}, {}, {} after crashes of the daemon, {} failed\n", count_of(seed - *first, "tree"),
               count_of(events, "event"), count_of(crashes, "replay"), failures);
    return failures == 0 ? 0 : 1;
}
