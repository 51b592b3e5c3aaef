#pragma once

#include <memory>
#include <unordered_map>

#include "supd/spec/tree.hpp"

// What keeps a large tree small.
namespace supd::config {

// Gives one object for equal workers.
class SharedWorkers {
public:
    std::shared_ptr<const spec::Worker> share(spec::Worker worker);

private:
    std::unordered_map<size_t, std::shared_ptr<const spec::Worker>> by_hash_;
};

// A copy that shares nothing with the original, and within itself all that the original does.
spec::Tree fresh_copy(const spec::Tree& tree);

}  // namespace supd::config
