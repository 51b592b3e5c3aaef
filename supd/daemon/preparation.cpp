#include "preparation.hpp"

#include "supd/base/text.hpp"
#include "supd/engine/policy.hpp"
#include "supd/process/worker_files.hpp"

namespace supd::daemon {
namespace {

bool reads_files(const spec::ExecContext& context) {
    return !context.user.empty() || context.has_variables_in_files() || !context.daemon_env.files.empty();
}

// A supervisor process can use an abstract name, which nobody can delete.
bool needs_notify_path(const spec::Child& child) {
    return engine::uses_notify_socket(*child.worker) && !child.is_supervisor_process();
}

std::vector<spec::Output> log_files_of(const spec::ExecContext& context) {
    std::vector<spec::Output> files;
    if (context.error_output && context.error_output->kind == spec::Output::Kind::file)
        files.push_back(*context.error_output);
    if (context.output.kind == spec::Output::Kind::file) files.push_back(context.output);
    return files;
}

std::string lookups_in_words(const spec::ExecContext& context, std::string_view instance) {
    std::vector<std::string> lookups;
    if (!context.user.empty())
        lookups.push_back("the lookup of user " + printable(spec::for_instance(context.user, instance)));
    for (const spec::EnvFile& file : context.env_file)
        lookups.push_back("its env_file " + printable(spec::for_instance(file.path, instance)));
    for (const spec::EnvFile& file : context.daemon_env.files)
        lookups.push_back("the env_file " + printable(file.path));
    for (const auto& [name, path] : context.secrets)
        lookups.push_back("its secret in " + printable(spec::for_instance(path, instance)));
    return join(lookups, " or ");
}

}  // namespace

bool Preparation::is_needed(const spec::Child& child, Scope scope) {
    const spec::Worker& worker = *child.worker;
    return reads_files(worker.exec_context) || worker.exec_context.writable ||
           (scope >= Scope::output && !log_files_of(worker.exec_context).empty()) ||
           (scope >= Scope::directories && !worker.exec_context.directories.empty()) ||
           (scope >= Scope::resources &&
            (WorkerResources::needs_preparation(worker) || needs_notify_path(child)));
}

Preparation::Preparation(Dependencies uses, engine::Subject subject, Scope scope,
                         std::vector<process::EnvVariable> variables, Done done)
    : uses_(uses),
      subject_(std::move(subject)),
      done_(std::move(done)),
      needs_directories_(scope >= Scope::directories && !subject_.worker().exec_context.directories.empty()),
      needs_only_scratch_directory_(scope == Scope::directories &&
                                    subject_.worker().exec_context.scratch_state),
      needs_resources_(scope >= Scope::resources && WorkerResources::needs_preparation(subject_.worker())),
      needs_notify_socket_(scope >= Scope::resources && needs_notify_path(*subject_.spec)) {
    const spec::ExecContext& context = subject_.worker().exec_context;
    if (scope >= Scope::output) files_to_open_ = log_files_of(context);
    for (spec::Output& file : files_to_open_) {
        file.path = spec::for_instance(file.path, subject_.instance());
        file.owner = spec::for_instance(file.owner, subject_.instance());
        if (file.has_permissions()) files_to_permit_.push_back(file);
    }
    auto make = [worker = subject_.spec->worker, instance = std::string{subject_.instance()},
                 variables = std::move(variables)] {
        return process::make_launch(worker->exec_context, instance, variables);
    };
    if (reads_files(context)) {
        waiting_for_ = lookups_in_words(context, subject_.instance());
        call_ = loop::BlockingCall::start(uses_.loop, std::move(make),
                                          std::bind_front(&Preparation::context_made, this));
    } else {
        waiting_for_ = "its turn";
        without_call_.emplace(uses_.loop, [this, make = std::move(make)] { context_made(make()); })
            .schedule();
    }
}

void Preparation::context_made(Result<process::Launch> launch) {
    if (launch) launch_ = std::move(*launch);
    take_next_step(launch ? Result<>{} : launch.error());
}

void Preparation::take_next_step(const Result<>& last_step) {
    const auto step_done = [this](const Result<>& outcome) { take_next_step(outcome); };
    if (!last_step) return std::exchange(done_, nullptr)(last_step.error());
    if (std::exchange(needs_directories_, false)) {
        waiting_for_ = "the file system of its directories";
        auto make = [worker = subject_.spec->worker, instance = std::string{subject_.instance()},
                     identity = launch_.identity] {
            return process::make_directories(worker->exec_context, instance, identity);
        };
        call_ = loop::BlockingCall::start(uses_.loop, std::move(make), step_done);
    } else if (!files_to_permit_.empty()) {
        const spec::Output file = std::move(files_to_permit_.back());
        files_to_permit_.pop_back();
        waiting_for_ = "its log file " + printable(file.path);
        call_ = loop::BlockingCall::start(
            uses_.loop, [file] { return process::set_log_permissions(file); }, step_done);
    } else if (!files_to_open_.empty()) {
        const spec::Output file = std::move(files_to_open_.back());
        files_to_open_.pop_back();
        waiting_for_ = "its log file " + printable(file.path);
        open_files_.push_back(uses_.logs.prepare_file(file, step_done));
    } else if (std::exchange(needs_only_scratch_directory_, false)) {
        waiting_for_ = "the file system of its scratch directory";
        resources_ = uses_.resources.prepare_scratch_directory(subject_.name, launch_.identity, step_done);
    } else if (std::exchange(needs_resources_, false)) {
        waiting_for_ = "the file system of its socket or its scratch directory";
        resources_ = uses_.resources.prepare(subject_, launch_.identity, step_done);
    } else if (std::exchange(needs_notify_socket_, false)) {
        waiting_for_ = "the file system of its notify socket";
        call_ = uses_.resources.bind_notify_socket(uses_.loop, subject_.run, launch_.identity,
                                                   [this](UniqueFd socket) {
                                                       notify_socket_ = std::move(socket);
                                                       take_next_step({});
                                                   });
    } else if (launch_.confinement.writable && !launch_.ruleset) {
        make_ruleset();
    } else {
        std::exchange(done_, nullptr)(std::move(launch_));
    }
}

// It comes last, since a rule can only be for a file that exists.
void Preparation::make_ruleset() {
    waiting_for_ = "the file system of its writable paths";
    std::ignore = uses_.resources.pass_scratch_directory(subject_, launch_);  // if it has one
    call_ = loop::BlockingCall::start(
        uses_.loop, [confinement = launch_.confinement] { return process::make_ruleset(confinement); },
        [this](Result<std::shared_ptr<const process::Ruleset>>&& ruleset) {
            if (ruleset) launch_.ruleset = std::move(*ruleset);
            take_next_step(ruleset ? Result<>{} : ruleset.error());
        });
}

}  // namespace supd::daemon
