#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

namespace supd::simulator {

// The standard's distributions differ between libraries, and a seed must mean the same everywhere.
class Dice {
public:
    explicit Dice(uint64_t seed) : generator_(seed) {}

    uint32_t below(size_t limit) { return static_cast<uint32_t>(generator_() % limit); }
    bool percent(uint32_t chance) { return below(100) < chance; }

    template <typename T>
    T pick(std::initializer_list<T> options) {
        return std::data(options)[below(options.size())];
    }

    template <typename T>
    const T& pick(const std::vector<T>& options) {
        return options[below(options.size())];
    }

private:
    std::mt19937_64 generator_;
};

}  // namespace supd::simulator
