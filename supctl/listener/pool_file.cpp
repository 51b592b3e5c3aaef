#include "pool_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/snapshot/archive.hpp"

namespace supctl::listener {
namespace {

constexpr size_t most_pool_bytes = 256 * bounds::mib;

}  // namespace

Result<> update_pool_file(const std::string& directory, const std::function<void(PoolState&)>& change) {
    ::mkdir(directory.c_str(), 0700);  // the listener that it belongs to may not have started yet
    const std::string path = directory + "/events.json";
    const UniqueFd file{::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)};
    if (!file || ::flock(file.get(), LOCK_EX) < 0) return errno_error("cannot open {}", printable(path));
    const Result<std::string> before = read_open_file(file.get(), path, most_pool_bytes);
    if (!before) return before.error();
    PoolState state;
    if (!snapshot::load(*before, state)) state = {};
    change(state);

    // The text is padded in place of truncating the file, so that a KILL cannot come between two calls.
    std::string text = snapshot::save(state);
    text.resize(std::max(text.size(), before->size()), ' ');
    if (text == *before) return {};
    ::lseek(file.get(), 0, SEEK_SET);
    const Result<> written = write_all(file.get(), text);
    return written ? written : failure("cannot write {}: {}", printable(path), written.error().message);
}

}  // namespace supctl::listener
