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

// A tree is built among the pieces of its document, and each piece of it keeps a page of theirs in memory.
// This builds it again, close together, and returns those pages. Call it once the document is gone.
void repack(spec::Tree& tree);

}  // namespace supd::config
