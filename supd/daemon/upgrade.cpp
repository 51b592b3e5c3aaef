#include "upgrade.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "supd/base/files.hpp"
#include "supd/base/memory.hpp"
#include "supd/base/text.hpp"

namespace supd::daemon {
namespace {

constexpr Duration time_to_prove = 30s;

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

Upgrade::Upgrade(Host& host, control::Server& server, char** argv, Subject subject)
    : host_(host),
      server_(server),
      argv_(argv),
      subject_(std::move(subject)),
      next_step_(host.loop, [this] { proceed(); }),
      progress_timer_(host.loop, [this] { tell_progress(); }) {}

void Upgrade::request(control::ClientId client, bool wants_progress) {
    if (client != 0) clients_.push_back(client);
    if (client != 0 && wants_progress) curious_clients_.push_back(client);
    if (stage_ == Stage::unwanted) stage_ = Stage::wanted;
    if (!progress_timer_.is_running()) progress_timer_.start(progress_interval);
    consider();
}

void Upgrade::tell_progress() {
    std::vector<std::string> busy;
    for (const engine::Node& node : host_.state.nodes) {
        const bool is_moving = node.phase == engine::Phase::starting || node.phase == engine::Phase::stopping;
        if (is_moving && node.spec->worker) busy.push_back(node.name);
    }
    const std::string words = busy.empty() ? "waiting for a quiet moment"
                                           : "waiting for the start or stop of " + list_in_words(busy);
    for (const control::ClientId client : curious_clients_) server_.progress(client, words);
    if (!curious_clients_.empty()) progress_timer_.start(progress_interval);
}

// From the top of the loop, where no other part of supd is in the middle of something.
void Upgrade::consider() {
    if (stage_ == Stage::wanted || stage_ == Stage::proven) next_step_.schedule();
}

void Upgrade::proceed() {
    if (stage_ != Stage::wanted && stage_ != Stage::proven) return;
    if (host_.state.shutting_down) return fail("it is shutting down");
    if (!subject_.is_quiet()) return;
    const bool is_proven = stage_ == Stage::proven && identity_of(host_.setting.program) == proven_file_;
    const Result<> step =
        if_memory_allows("take a snapshot", [&] { return is_proven ? execute() : prove(); });
    if (!step) fail(step.error().message);
}

Result<> Upgrade::prove() {
    const Result<UniqueFd> file = file_with(subject_.snapshot());
    if (!file) return file.error();
    proven_file_ = identity_of(host_.setting.program);
    auto ticket = host_.errands.ask({.argv = {host_.setting.program, "--check-snapshot", "-"},
                                     .descriptors = {{STDIN_FILENO, file->get()}}},
                                    time_to_prove, std::bind_front(&Upgrade::judge, this));
    if (!ticket) return ticket.error();
    proof_ = std::move(*ticket);
    stage_ = Stage::proving;
    return {};
}

void Upgrade::judge(const Result<std::string>& answer) {
    proof_.reset();
    if (answer && answer->find(snapshot_proof) != std::string::npos) {
        stage_ = Stage::proven;
        return consider();
    }
    fail(fmt::format("{} did not show that it can load the snapshot ({})", host_.setting.program,
                     answer ? "it does not answer as a supd does" : answer.error().message));
}

// Returns only if it has failed.
Error Upgrade::execute() {
    host_.logs.log(fmt::format("upgrading to {}", host_.setting.program));
    host_.logs.flush();
    Snapshot snapshot = subject_.snapshot();
    snapshot.upgrade_clients = clients_;
    std::vector<int> descriptors = descriptors_of(snapshot);
    const Result<UniqueFd> file = file_with(std::move(snapshot));
    if (!file) return file.error();
    descriptors.push_back(file->get());

    host_.errands.kill_all();
    set_close_on_exec(descriptors, false);
    ::setenv(snapshot_variable, std::to_string(file->get()).c_str(), 1);
    ::execv(host_.setting.program.c_str(), argv_);
    Error error = errno_error("cannot run {}", host_.setting.program);
    ::unsetenv(snapshot_variable);
    set_close_on_exec(descriptors, true);
    return error;
}

void Upgrade::fail(std::string_view cause) {
    if (stage_ == Stage::unwanted) return;
    stage_ = Stage::unwanted;
    proof_.reset();
    curious_clients_.clear();
    const std::string message = fmt::format("supd was not upgraded, and is as it was: {}", cause);
    host_.logs.log(message);
    for (const control::ClientId client : std::exchange(clients_, {})) {
        server_.fail(client, protocol::ErrorCode::failed, message);
    }
}

}  // namespace supd::daemon
