#include "upgrade.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "supd/base/files.hpp"
#include "supd/base/memory.hpp"
#include "supd/base/text.hpp"
#include "supd/keeper/keeper.hpp"

namespace supd::daemon {
namespace {

constexpr Duration check_timeout = 30s;

// Differs once the file has been replaced or written to.
Result<std::string> identity_of(const std::string& path) {
    struct stat file {};
    ::stat(path.c_str(), &file);
    return fmt::format("{} {} {} {}.{}", file.st_dev, file.st_ino, file.st_size, file.st_ctim.tv_sec,
                       file.st_ctim.tv_nsec);
}

// In memory, since nothing may be writable, and a snapshot holds the workers' secrets.
Result<UniqueFd> file_with(Snapshot snapshot) {
    UniqueFd file{::memfd_create("supd-snapshot", MFD_CLOEXEC)};
    if (!file) return errno_error("cannot make a file in memory for the snapshot (memfd_create)");
    const Result<> written = write_all(file.get(), write_snapshot(std::move(snapshot)));
    if (!written) return failure("cannot write the snapshot: {}", written.error().message);
    ::lseek(file.get(), 0, SEEK_SET);
    return file;
}

}  // namespace

std::string upgrade_failure(std::string_view cause) {
    return fmt::format("supd was not upgraded, and is as it was: {}", cause);
}

void set_close_on_exec(const std::vector<int>& descriptors, bool closes) {
    for (const int fd : descriptors) ::fcntl(fd, F_SETFD, closes ? FD_CLOEXEC : 0);
}

Upgrade::Upgrade(Dependencies uses)
    : uses_(std::move(uses)),
      next_step_(uses_.loop, [this] { proceed(); }),
      progress_timer_(uses_.loop, [this] { send_progress(); }) {}

void Upgrade::request(control::ClientId client, bool wants_progress) {
    if (client != 0) clients_.push_back(client);
    if (client != 0 && wants_progress) progress_clients_.push_back(client);
    if (stage_ == Stage::unwanted) identify_file();
    if (!progress_timer_.is_running()) progress_timer_.start(progress_interval);
}

void Upgrade::send_progress() {
    const std::string words = stage_ == Stage::identified ? "waiting for a file to be read"
                                                          : "waiting for " + printable(uses_.program);
    for (const control::ClientId client : progress_clients_) uses_.server.progress(client, words);
    if (!progress_clients_.empty()) progress_timer_.start(progress_interval);
}

void Upgrade::identify_file() {
    stage_ = Stage::identifying;
    identification_ = loop::BlockingCall::start(
        uses_.loop, [path = uses_.program] { return identity_of(path); },
        [this](const Result<std::string>& identity) {
            if (!identity) return fail(identity.error().message);
            file_on_disk_ = *identity;
            stage_ = Stage::identified;
            proceed_soon();
        });
}

// From the top of the loop, where no other part of supd is in the middle of something.
void Upgrade::proceed_soon() {
    if (stage_ == Stage::identified) next_step_.schedule();
}

void Upgrade::proceed() {
    if (stage_ != Stage::identified) return;
    if (is_shutting_down(uses_.state)) return fail("it is shutting down");
    if (!uses_.can_take_snapshot()) return;
    const Result<> step = catch_out_of_memory(
        "take a snapshot", [&] { return file_on_disk_ == checked_file_ ? execute() : check_new_binary(); });
    if (!step) fail(step.error().message);
}

Result<> Upgrade::check_new_binary() {
    const Result<UniqueFd> file = file_with(uses_.snapshot());
    if (!file) return file.error();
    auto handle = uses_.helpers.query(
        {.argv = {uses_.program, "--check-snapshot", "-"}, .descriptors = {{STDIN_FILENO, file->get()}}},
        check_timeout, std::bind_front(&Upgrade::check_finished, this));
    if (!handle) return handle.error();
    check_ = std::move(*handle);
    stage_ = Stage::checking;
    return {};
}

void Upgrade::check_finished(const Result<std::string>& answer) {
    check_.reset();
    if (!answer || answer->find(snapshot_accepted) == std::string::npos) {
        return fail(fmt::format("{} did not show that it can load the snapshot ({})", uses_.program,
                                answer ? "it does not answer as a supd does" : answer.error().message));
    }
    if (answer->find(keeper_offered) == std::string::npos) {
        return fail(fmt::format(
            "{} is an older release, which cannot take over from this one; to go back to it, restart supd",
            uses_.program));
    }
    // The file may have been replaced again meanwhile.
    checked_file_ = file_on_disk_;
    identify_file();
}

// Returns only if it has failed.
Error Upgrade::execute() {
    uses_.logs.log(fmt::format("upgrading to {}", uses_.program), {logs::Level::info});
    uses_.logs.flush();
    Snapshot snapshot = uses_.snapshot();
    snapshot.upgrade_clients = clients_;
    std::vector<int> descriptors = descriptors_of(snapshot);
    const Result<UniqueFd> file = file_with(std::move(snapshot));
    if (!file) return file.error();
    descriptors.push_back(file->get());

    // From here on, a daemon that follows a crash loads this snapshot too, so it knows these descriptors.
    uses_.shared.snapshot_fd = file->get();
    set_close_on_exec(descriptors, false);
    Error error = keeper::upgrade(uses_.shared, uses_.argv, uses_.program);
    set_close_on_exec(descriptors, true);
    return error;
}

void Upgrade::fail(std::string_view cause) {
    if (stage_ == Stage::unwanted) return;
    stage_ = Stage::unwanted;
    identification_ = {};
    checked_file_.clear();
    check_.reset();
    progress_clients_.clear();
    const std::string message = upgrade_failure(cause);
    uses_.logs.log(message);
    for (const control::ClientId client : std::exchange(clients_, {})) {
        uses_.server.fail(client, protocol::ErrorCode::failed, message);
    }
}

}  // namespace supd::daemon
