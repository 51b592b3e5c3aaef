#pragma once

#include <doctest/doctest.h>

#include <optional>

#include "supd/loop/loop.hpp"

namespace supd::probes {

struct LoopRig {
    void run_until(const std::function<bool()>& condition) const {
        const Time deadline = loop::now() + 20s;
        std::optional<loop::Timer> check;
        check.emplace(*loop,
                      [&] { condition() || loop::now() > deadline ? loop->stop() : check->start(0s); });
        check->start(0s);
        loop->run();
        REQUIRE(loop::now() <= deadline);
    }

    // To show that something does not happen.
    void run_for(Duration time) const {
        run_until([end = loop::now() + time] { return loop::now() >= end; });
    }

    std::unique_ptr<loop::Loop> loop = std::move(*loop::Loop::create());
};

}  // namespace supd::probes
