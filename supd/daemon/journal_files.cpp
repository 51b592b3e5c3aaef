#include "journal_files.hpp"

#include <sys/mman.h>

#include "snapshot.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/journal/journal.hpp"

namespace supd::daemon {
namespace {

using process::JournalState;

size_t index_in_use(const process::SharedState& shared) {
    return shared.journal == JournalState::second_file ? 1 : 0;
}

void truncate_at(int file, size_t size) {
    std::ignore = ::ftruncate(file, static_cast<off_t>(size));
    ::lseek(file, static_cast<off_t>(size), SEEK_SET);
}

}  // namespace

bool JournalFiles::exists(const process::SharedState& shared) {
    return shared.journal == JournalState::first_file || shared.journal == JournalState::second_file;
}

Result<std::string> JournalFiles::read(const process::SharedState& shared) {
    const int file = shared.journal_files[index_in_use(shared)];
    std::string bytes(static_cast<size_t>(std::max<off_t>(::lseek(file, 0, SEEK_END), 0)), '\0');
    if (::pread(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
        return errno_error("cannot read the journal");
    return bytes;
}

void JournalFiles::checkpoint(const Snapshot& snapshot, const record::ReloadPending& reload) {
    // With no keeper there is nobody to start a daemon that would read it.
    if (shared_.keeper_pid == ::getpid() || shared_.journal == JournalState::lost) return;
    for (int& file : shared_.journal_files) {
        if (file <= 0) file = ::memfd_create("supd-journal", MFD_CLOEXEC);
        if (file < 0) return give_up(errno_error("cannot make a file in memory (memfd_create)"));
    }
    std::string bytes;
    journal::append_record(bytes, shared_.actions_taken.load());
    journal::append_record(bytes, snapshot);
    journal::append_record(bytes, record::Any{reload});
    const size_t next = 1 - index_in_use(shared_);
    file_ = shared_.journal_files[next];
    truncate_at(file_, 0);
    if (const Result<> written = write_all(file_, bytes); !written) return give_up(written.error());
    shared_.journal = next == 0 ? JournalState::first_file : JournalState::second_file;
    truncate_at(shared_.journal_files[1 - next], 0);
    size_ = checkpoint_size_ = bytes.size();
}

void JournalFiles::continue_at(size_t checkpoint_size, size_t size) {
    file_ = shared_.journal_files[index_in_use(shared_)];
    checkpoint_size_ = checkpoint_size;
    size_ = size;
    truncate_at(file_, size);
}

void JournalFiles::record(const record::Any& record) {
    if (file_ < 0) return;
    std::string bytes;
    journal::append_record(bytes, record);
    if (const Result<> written = write_all(file_, bytes); !written) return give_up(written.error());
    size_ += bytes.size();
    if (wants_checkpoint()) has_grown_();
}

bool JournalFiles::wants_checkpoint() const {
    return record_bytes() > std::max(checkpoint_size_ / 8, 8 * bounds::kib);
}

bool JournalFiles::needs_checkpoint() const {
    return record_bytes() > std::max(checkpoint_size_ * 8, 256 * bounds::kib);
}

void JournalFiles::give_up(const Error& error) {
    shared_.journal = JournalState::lost;
    file_ = -1;
    for (const int file : shared_.journal_files) {
        if (file > 0) truncate_at(file, 0);
    }
    logs_.log(
        fmt::format("warning: supd will not survive a crash of its own, as it cannot keep its journal: {}{}",
                    error.message, error.code == EFBIG ? "; raise `ulimit -f`" : ""));
}

}  // namespace supd::daemon
