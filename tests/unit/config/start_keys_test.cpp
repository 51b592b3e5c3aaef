#include "helpers.hpp"

namespace supd::config::test {

TEST_CASE("start_retries is a count or a table, and a worker's own replaces that of the defaults") {
    const std::string defaults = "defaults.start_retries = { count = 3, step = '2s', then = 'stay_down' }\n";
    const auto retries = [&](std::string_view keys) {
        return child_named(tree_of(defaults + worker_with(keys)), "w").start_retries();
    };
    CHECK(retries("") == spec::StartRetries{3, 2s, spec::AfterRetries::stay_down});
    CHECK(retries("start_retries = 5") == spec::StartRetries{5});
    CHECK(retries("start_retries = { count = 'infinity' }") == spec::StartRetries{spec::unlimited});
}

TEST_CASE("a bad or contradictory key for starting gets the cause and the cure") {
    const std::string stays_down = "start_retries = { then = 'stay_down' }\n";
    check_refused(worker_with("start_retries = { cuont = 3 }"), R"(did you mean "count"?)");
    check_refused(worker_with("start_retries = { then = 'give_up' }"), "stay_down");
    check_refused(worker_with(stays_down + "keep_trying = true"), "cannot both keep trying and stay down");
    check_refused("supervisor.root.auto_shutdown = 'any_significant'\n" +
                      worker_with(stays_down + "restart = 'transient'\nsignificant = true"),
                  "remove one of the two");
    check_refused("supervisor.root.parallel = 'stop'", R"(true or false, without quotes, or "start")");
    check_refused("supervisor.root = { parallel = 'start', strategy = 'one_for_all' }",
                  R"(parallel goes only with strategy = "one_for_one")");
    check_refused("supervisor.p = { strategy = 'simple_one_for_one', children = ['w'] }\n" +
                      worker_with("start_at_boot = false"),
                  "w is in a pool, so it starts with its instance; remove start_at_boot");
}

TEST_CASE("stay_down wins over a keep_trying from the defaults") {
    const spec::Tree tree =
        tree_of("defaults.keep_trying = true\n" + worker_with("start_retries = { then = 'stay_down' }"));
    CHECK(!child_named(tree, "w").worker->keep_trying);
}

}  // namespace supd::config::test
