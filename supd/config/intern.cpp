#include "intern.hpp"

#include <ranges>

namespace supd::config {
namespace {

template <typename T>
void hash_into(size_t& hash, const T& value) {
    if constexpr (requires { std::hash<T>{}(value); }) {
        hash = hash * 1'000'003 + std::hash<T>{}(value);
    } else if constexpr (std::same_as<T, Duration>) {
        hash_into(hash, value.count());
    } else if constexpr (HasFields<T>) {
        for_each_field(value, [&](std::string_view, const auto& field) { hash_into(hash, field); });
    } else if constexpr (std::ranges::range<T>) {
        hash_into(hash, value.size());
        for (const auto& item : value) hash_into(hash, item);
    } else if constexpr (requires { value.has_value(); }) {
        hash_into(hash, value.has_value());
        if (value) hash_into(hash, *value);
    } else {
        hash_into(hash, value.first);
        hash_into(hash, value.second);
    }
}

}  // namespace

std::shared_ptr<const spec::Worker> WorkerInterner::intern(spec::Worker worker) {
    size_t hash = 0;
    hash_into(hash, worker);
    // On a collision the newer worker replaces the older, which only costs some sharing.
    auto& known = by_hash_[hash];
    if (!known || *known != worker) known = std::make_shared<spec::Worker>(std::move(worker));
    return known;
}

}  // namespace supd::config
