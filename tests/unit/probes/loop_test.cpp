#include <deque>
#include <thread>
#include <vector>

#include "supd/loop/task.hpp"
#include "supd/loop/timeout.hpp"
#include "support.hpp"

using namespace supd;
using probes::LoopRig;

TEST_CASE_FIXTURE(LoopRig, "a timeout does not count the time for which the loop was held up") {
    Time expired_at = never;
    loop::Timeout timeout{*loop, [&] { expired_at = loop::now(); }};
    timeout.start(200ms);
    std::this_thread::sleep_for(250ms);
    const Time resumed_at = loop::now();
    run_until([&] { return expired_at != never; });
    CHECK(expired_at - resumed_at >= 99ms);
}

TEST_CASE_FIXTURE(LoopRig, "a timeout expires though the loop is late at every turn") {
    bool has_expired = false;
    loop::Timeout timeout{*loop, [&] { has_expired = true; }};
    timeout.start(100ms);
    run_until([&] {
        std::this_thread::sleep_for(3 * loop::negligible_delay);
        return has_expired;
    });
    CHECK_FALSE(timeout.is_running());
}

TEST_CASE_FIXTURE(LoopRig, "tasks run in order, and a long queue of them leaves room for timers") {
    std::vector<int> order;
    std::deque<loop::Task> tasks;
    for (int number = 0; number < 4; ++number) {
        tasks.emplace_back(*loop, [&order, number] {
            order.push_back(number);
            std::this_thread::sleep_for(loop::longest_batch);
        });
        tasks.back().schedule();
    }
    tasks[2].cancel();
    run_until([&] { return !order.empty(); });
    CHECK(order.size() < 3);
    run_until([&] { return order.size() == 3; });
    CHECK(order == std::vector{0, 1, 3});
}
