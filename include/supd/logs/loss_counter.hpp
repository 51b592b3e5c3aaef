#pragma once

#include <map>
#include <optional>

#include "supd/loop/loop.hpp"

namespace supd::logs {

// Counts lost lines, and reports them at most every 10 s so that the reports do not flood the log.
class LossCounter {
public:
    using Report = std::function<void(std::string_view text)>;

    LossCounter(loop::Loop& loop, Report report) : loop_(loop), report_(std::move(report)) {}

    void add(const std::string& destination, size_t lines, std::string_view cause);
    void report();

    uint64_t total = 0;

private:
    struct Unreported {
        uint64_t lines = 0;
        std::string cause;
    };

    loop::Loop& loop_;
    Report report_;
    std::map<std::string, Unreported> unreported_;
    std::optional<loop::Timer> timer_;
    Time earliest_next_report_{};
    bool reporting_ = false;
};

}  // namespace supd::logs
