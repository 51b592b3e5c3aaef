#include "alerts.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supd::daemon {
namespace {

// A command that hangs must not hold up the later alerts for ever.
constexpr Duration longest_alert_run = 60s;
constexpr Duration time_between_alert_tries = 100ms;

// Unlike a pipe, it takes a line of any length at once, and needs nothing more from this daemon.
Result<UniqueFd> input_with(std::string_view line) {
    UniqueFd file{::memfd_create("supd-alert", MFD_CLOEXEC)};
    if (!file) return errno_error("cannot make a file in memory for its input (memfd_create)");
    if (const Result<> written = write_all(file.get(), line); !written) return written.error();
    ::lseek(file.get(), 0, SEEK_SET);
    return file;
}

// Its output is captured as that of a worker with this name.
engine::Subject as_worker() {
    const spec::Child child{.name = "on_failure", .worker = std::make_shared<spec::Worker>()};
    return {.name = child.name, .spec = std::make_shared<spec::Child>(child)};
}

}  // namespace

Alerts::Alerts(Dependencies uses) : uses_(std::move(uses)), next_run_(uses_.loop, [this] { run_next(); }) {}

void Alerts::raise(report::Alert alert) {
    uses_.journal.record(alert);
    queue_.push(std::move(alert));
    if (queue_.missed == 1) {
        uses_.logs.log(fmt::format("warning: {} alerts are waiting for on_failure, so the oldest are dropped",
                                   report::AlertQueue::capacity));
    }
    if (!next_run_.is_running()) next_run_.start(0s);
}

void Alerts::raise_own_crash(const std::string& message) {
    if (!is_wanted()) return;
    raise(report::alert_of_own_crash(uses_.settings.name_prefix + "supd", report::WallTime::clock::now(),
                                     message));
}

void Alerts::run_next() {
    while (!is_wanted() && !queue_.waiting.empty()) drop_next();
    if (is_idle()) uses_.became_idle();
    if (is_running_ || reading_env_files_ || queue_.waiting.empty()) return;
    if (!uses_.keys.on_failure.has_env_references()) return run_with(process::Variables{});
    reading_env_files_ = loop::BlockingCall::start(
        uses_.loop, [files = uses_.keys.env_file] { return process::read_env_files(files); },
        std::bind_front(&Alerts::run_with, this));
}

// The variables are only for the references in the command.
void Alerts::run_with(const Result<process::Variables>& variables) {
    reading_env_files_ = {};
    if (!is_wanted() || queue_.waiting.empty()) return next_run_.start(0s);
    const Result<> spawned = variables ? spawn(*variables) : variables.error();
    if (spawned) {
        is_running_ = true;
        return queue_.pop();  // the journal takes the record of the spawn for this
    }
    if (spawned.error().is_shortage()) return next_run_.start(time_between_alert_tries);
    finished({.worker = queue_.waiting.front().name}, spawned);
    drop_next();
}

Result<> Alerts::spawn(const process::Variables& variables) {
    const Result<UniqueFd> input = input_with(queue_.next_line());
    if (!input) return input.error();
    process::Launch launch{.daemon_variables = variables, .descriptors = {{STDIN_FILENO, input->get()}}};
    if (Result<> set = process::set_arguments(launch, spec::arguments_of(uses_.keys.on_failure, "")); !set)
        return set;
    if (!uses_.settings.socket.empty()) launch.set_env("SUPD_SOCKET", uses_.settings.socket);
    return uses_.helpers.run(
        {.role = HelperRole::on_failure, .worker = queue_.waiting.front().name, .timeout = longest_alert_run},
        std::move(launch), as_worker());
}

void Alerts::drop_next() {
    uses_.journal.record(record::AlertDropped{});
    queue_.pop();
}

void Alerts::finished(const SavedHelper& helper, const Result<>& outcome) {
    if (!outcome) {
        uses_.logs.log(fmt::format("on_failure failed for the alert about {}: {}", helper.worker,
                                   outcome.error().message),
                       {.level = logs::Level::error});
    }
    is_running_ = false;
    next_run_.start(0s);
}

void Alerts::log_unsent() {
    if (is_idle()) return;
    uses_.logs.log(
        fmt::format("on_failure has run out of time, as supd is exiting; {} may not have been sent",
                    count_of(queue_.waiting.size() + queue_.missed + (is_running_ ? 1 : 0), "alert")),
        {.level = logs::Level::error});
}

void Alerts::restore(report::AlertQueue queue, const std::vector<SavedHelper>& helpers) {
    queue_ = std::move(queue);
    is_running_ = std::ranges::count(helpers, HelperRole::on_failure, &SavedHelper::role) > 0;
    if (!queue_.waiting.empty()) next_run_.start(0s);
}

}  // namespace supd::daemon
