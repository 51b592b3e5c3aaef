#pragma once

#include <bitset>
#include <vector>

#include "supd/base/unique_fd.hpp"

namespace supd::process {

// A few reserved descriptor numbers. A child's descriptors are duplicated onto them for its spawn, so that it
// has to copy only the start of supd's descriptor table, and so that the originals can be closed at once.
class LowDescriptors {
public:
    static constexpr size_t count = 8;
    using Loan = std::bitset<count>;

    // Does nothing the second time.
    void reserve();
    // An open /dev/null, or -1 if `reserve` has failed.
    int null() const { return null_.get(); }
    size_t free_count() const { return numbers_.size() - lent_.count(); }

    // Whether a child would have to copy more of the table for `fd` than for one of these.
    bool is_high(int fd) const;
    // Returns the duplicate, and adds it to `loan`. Returns `fd` itself if none is free.
    int lend(int fd, Loan& loan);
    void take_back(Loan loan);

private:
    UniqueFd null_;
    std::vector<UniqueFd> numbers_;
    Loan lent_;
};

}  // namespace supd::process
