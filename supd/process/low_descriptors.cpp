#include "supd/process/low_descriptors.hpp"

#include <fcntl.h>

#include "supd/process/standard_streams.hpp"

namespace supd::process {

void LowDescriptors::reserve() {
    if (null_) return;
    null_ = open_null();
    while (null_ && numbers_.size() < count) {
        UniqueFd low{::fcntl(null_.get(), F_DUPFD_CLOEXEC, 0)};
        if (!low) break;
        numbers_.push_back(std::move(low));
    }
}

bool LowDescriptors::is_high(int fd) const {
    constexpr int min_table_size = 64;  // the kernel copies no fewer descriptors than this
    return fd >= min_table_size && !numbers_.empty() && fd > numbers_.back().get();
}

int LowDescriptors::lend(int fd, Loan& loan) {
    for (size_t index = 0; index < numbers_.size(); ++index) {
        if (lent_[index]) continue;
        if (::dup3(fd, numbers_[index].get(), O_CLOEXEC) < 0) break;
        lent_[index] = loan[index] = true;
        return numbers_[index].get();
    }
    return fd;
}

void LowDescriptors::take_back(Loan loan) {
    for (size_t index = 0; index < numbers_.size(); ++index) {
        if (loan[index]) ::dup3(null_.get(), numbers_[index].get(), O_CLOEXEC);
    }
    lent_ &= ~loan;
}

}  // namespace supd::process
