// The part of Streams that carries the pipes over an upgrade or a recovery.

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "supd/base/text.hpp"
#include "supd/logs/streams.hpp"

namespace supd::logs {
namespace {

uint64_t inode_of(int fd) {
    struct stat status {};
    return ::fstat(fd, &status) == 0 ? status.st_ino : 0;
}

// None unless `fd` is the master of a terminal. An ioctl would hang on a file of a hung mount.
std::optional<uint32_t> terminal_number_of(int fd) {
    struct statx status {};
    const bool is_known = ::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0;
    uint32_t number = 0;
    if ((is_known && !S_ISCHR(status.stx_mode)) || ::ioctl(fd, TIOCGPTN, &number) < 0) return std::nullopt;
    return number;
}

std::optional<SavedTerminal> saved_terminal(int fd, const WorkerTerminal* terminal) {
    if (terminal == nullptr) return std::nullopt;
    return SavedTerminal{terminal_number_of(fd).value_or(0), terminal->modes.bits(),
                         terminal->discards_output};
}

}  // namespace

// fstat would hang if the number now belongs to a file on a hung mount, so it comes last.
bool is_still_open(const SavedStream& stream) {
    if (stream.terminal) return terminal_number_of(stream.fd) == stream.terminal->number;
    return ::fcntl(stream.fd, F_GETPIPE_SZ) > 0 && inode_of(stream.fd) == stream.inode;
}

SavedStream Streams::description_of(int fd) const {
    const Stream& stream = by_fd_[fd];
    const Destination& destination = *stream.destination;
    return {fd,
            stream.serial,
            stream.name,
            destination.path == stdout_path ? "" : destination.path,
            stream.pass_through,
            "",
            destination.file ? destination.file->settings : FileSettings{},
            inode_of(fd),
            destination.file ? destination.file->real_path() : "",
            stream.origin == StandardStream::error,
            saved_terminal(fd, stream.terminal()),
            stream.verbatim,
            stream.echo};
}

Streams::Stream Streams::stream_of(const SavedStream& old, Destination* destination) {
    Stream stream{old.name,     destination,      nullptr,
                  old.serial,   old.pass_through, standard_stream(old.is_stderr),
                  old.verbatim, old.echo};
    if (!old.terminal) return stream;
    const TerminalModes modes{old.terminal->modes};
    stream.ensure_read_state().terminal = std::make_unique<WorkerTerminal>(
        WorkerTerminal{modes, old.terminal->discards_output, modes.is_full_screen()});
    return stream;
}

std::optional<SavedStream> Streams::describe(StreamId id) {
    return find(id) != nullptr ? std::optional{description_of(fd_of(id))} : std::nullopt;
}

Saved Streams::describe_all() const {
    Saved described{.last_serial = last_serial_};
    for (size_t fd = 0; fd < by_fd_.size(); ++fd) {
        if (by_fd_[fd].destination != nullptr)
            described.streams.push_back(description_of(static_cast<int>(fd)));
    }
    return described;
}

void Streams::recover(const Saved& described) {
    last_serial_ = described.last_serial;
    for (const SavedStream& old : described.streams) {
        if (!is_still_open(old)) continue;
        Destination& destination =
            old.path.empty() ? destinations_.out()
                             : destinations_.open_file(old.path, old.settings, {.real_path = old.real_path});
        const Result<> adopted = adopt(UniqueFd{old.fd}, stream_of(old, &destination));
        if (!adopted)
            destinations_.log(
                fmt::format("cannot read the output of {}: {}", old.name, adopted.error().message));
    }
}

void Streams::save(Saved& saved) const {
    Saved described = describe_all();
    saved.last_serial = described.last_serial;
    saved.streams = std::move(described.streams);
    for (SavedStream& each : saved.streams) {
        each.path = by_fd_[each.fd].destination->path;
        if (const auto& read_state = by_fd_[each.fd].read_state) each.partial = read_state->buffer.partial;
    }
}

Result<> Streams::restore(const Saved& saved) {
    last_serial_ = saved.last_serial;
    const auto restore_stream = [&](const SavedStream& old) -> Result<> {
        auto fd = adopt_inherited_fd(old.fd, old.name);
        if (!fd) return fd.error();
        Stream stream = stream_of(old, destinations_.find(old.path));
        if (stream.destination == nullptr) {
            return failure("the log file {} of {} is not open", printable(old.path), printable(old.name));
        }
        if (!old.partial.empty()) stream.ensure_read_state().buffer.partial = old.partial;
        Result<> adopted = adopt(std::move(*fd), std::move(stream));
        if (adopted && !old.partial.empty() && !old.pass_through && !by_fd_[old.fd].discards_output())
            unfinished_.note_read(old.fd, WallTime::clock::now());
        return adopted;
    };
    Result<> outcome;
    for (const SavedStream& old : saved.streams) {
        if (auto taken = restore_stream(old); outcome) outcome = std::move(taken);
    }
    return outcome;
}

}  // namespace supd::logs
