#pragma once

#include <memory>
#include <unordered_map>

#include "supd/spec/tree.hpp"

namespace supd::config {

// Returns the same object for equal workers, which keeps a tree of many similar ones small.
class WorkerInterner {
public:
    std::shared_ptr<const spec::Worker> intern(spec::Worker worker);

private:
    std::unordered_map<size_t, std::shared_ptr<const spec::Worker>> by_hash_;
};

}  // namespace supd::config
