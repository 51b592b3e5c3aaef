#include "upgrade.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "request_handler.hpp"
#include "supd/base/files.hpp"
#include "supd/base/memory.hpp"
#include "supd/base/text.hpp"

namespace supd::daemon {
namespace {

constexpr Duration check_timeout = 30s;

// Differs once the file has been replaced or written to.
std::string identity_of(const std::string& path) {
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
    if (stage_ == Stage::unwanted) stage_ = Stage::wanted;
    if (!progress_timer_.is_running()) progress_timer_.start(progress_interval);
    consider();
}

void Upgrade::send_progress() {
    std::vector<std::string> busy;
    for (const engine::Node& node : uses_.state.nodes) {
        const bool is_busy = node.state == engine::ChildState::starting || is_stopping(node);
        if (is_busy && node.spec->worker) busy.push_back(node.name);
    }
    const std::string words = busy.empty() ? "waiting for a quiet moment"
                                           : "waiting for the start or stop of " + list_in_words(busy);
    for (const control::ClientId client : progress_clients_) uses_.server.progress(client, words);
    if (!progress_clients_.empty()) progress_timer_.start(progress_interval);
}

// From the top of the loop, where no other part of supd is in the middle of something.
void Upgrade::consider() {
    if (stage_ == Stage::wanted || stage_ == Stage::checked) next_step_.schedule();
}

void Upgrade::proceed() {
    if (stage_ != Stage::wanted && stage_ != Stage::checked) return;
    if (is_shutting_down(uses_.state)) return fail("it is shutting down");
    if (!uses_.is_quiet()) return;
    const bool is_checked = stage_ == Stage::checked && identity_of(uses_.program) == checked_file_;
    const Result<> step =
        catch_out_of_memory("take a snapshot", [&] { return is_checked ? execute() : check_new_binary(); });
    if (!step) fail(step.error().message);
}

Result<> Upgrade::check_new_binary() {
    const Result<UniqueFd> file = file_with(uses_.snapshot());
    if (!file) return file.error();
    checked_file_ = identity_of(uses_.program);
    auto handle = uses_.helpers.run(
        HelperProcesses::Purpose::query,
        {.argv = {uses_.program, "--check-snapshot", "-"}, .descriptors = {{STDIN_FILENO, file->get()}}},
        check_timeout, std::bind_front(&Upgrade::check_finished, this));
    if (!handle) return handle.error();
    check_ = std::move(*handle);
    stage_ = Stage::checking;
    return {};
}

void Upgrade::check_finished(const Result<std::string>& answer) {
    check_.reset();
    if (answer && answer->find(snapshot_accepted) != std::string::npos) {
        stage_ = Stage::checked;
        return consider();
    }
    fail(fmt::format("{} did not show that it can load the snapshot ({})", uses_.program,
                     answer ? "it does not answer as a supd does" : answer.error().message));
}

// Returns only if it has failed.
Error Upgrade::execute() {
    uses_.logs.log(fmt::format("upgrading to {}", uses_.program));
    uses_.logs.flush();
    Snapshot snapshot = uses_.snapshot();
    snapshot.upgrade_clients = clients_;
    std::vector<int> descriptors = descriptors_of(snapshot);
    const Result<UniqueFd> file = file_with(std::move(snapshot));
    if (!file) return file.error();
    descriptors.push_back(file->get());

    uses_.helpers.kill_all();
    set_close_on_exec(descriptors, false);
    ::setenv(snapshot_variable, std::to_string(file->get()).c_str(), 1);
    ::execv(uses_.program.c_str(), uses_.argv);
    Error error = errno_error("cannot run {}", uses_.program);
    ::unsetenv(snapshot_variable);
    set_close_on_exec(descriptors, true);
    return error;
}

void Upgrade::fail(std::string_view cause) {
    if (stage_ == Stage::unwanted) return;
    stage_ = Stage::unwanted;
    check_.reset();
    progress_clients_.clear();
    const std::string message = fmt::format("supd was not upgraded, and is as it was: {}", cause);
    uses_.logs.log(message);
    for (const control::ClientId client : std::exchange(clients_, {})) {
        uses_.server.fail(client, protocol::ErrorCode::failed, message);
    }
}

}  // namespace supd::daemon
