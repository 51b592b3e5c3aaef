#include "main_finder.hpp"

#include "supd/base/text.hpp"
#include "supd/engine/query.hpp"

namespace supd::daemon {
namespace {

std::string path_of(const engine::Subject& subject) {
    return spec::for_instance(subject.worker().exec_context.pid_file, subject.instance());
}

}  // namespace

void MainFinder::find(const engine::FindMain& action, Slot slot) {
    const engine::Run run = action.subject.run;
    if (const auto start_time = processes_.families.start_time_of_member(slot, action.named))
        return answer(run, slot, engine::MainFound{run, action.named, *start_time});
    const std::string path = path_of(action.subject);
    if (path.empty()) return answer(run, slot, failure("MAINPID={} is none of its processes", action.named));
    reads_[run] = loop::BlockingCall::start(
        loop_, [path] { return read_pid_file(path); },
        [this, action, slot](const Result<PidFile>& file) {
            const auto finished = reads_.extract(action.subject.run);
            answer(action.subject.run, slot, check(action, slot, file));
        });
}

Result<engine::MainFound> MainFinder::check(const engine::FindMain& action, Slot slot,
                                            const Result<PidFile>& file) {
    if (!file) return file.error();
    const auto refuse = [&](std::string_view because) {
        return failure("its pid_file {} names pid {}, {}", printable(path_of(action.subject)), file->pid,
                       because);
    };
    process::Families& families = processes_.families;
    const std::optional<uint64_t> start_time = families.start_time_of_member(slot, file->pid);
    if (!start_time) return refuse("which is none of its living processes");
    if (families.has_main(slot) && file->pid != families.main_of(slot))
        return refuse("but its first process had not exited");
    if (action.may_be_stale && file->is_older_than(*start_time))
        return refuse("but is older than that process");
    return engine::MainFound{action.subject.run, file->pid, *start_time};
}

void MainFinder::answer(engine::Run run, Slot slot, const Result<engine::MainFound>& found) {
    if (!is_looking_for_main(state_, run)) return;
    if (!found) return post_(engine::MainNotFound{run, found.error().message});
    if (!processes_.families.has_main(slot)) {
        processes_.replace_main(slot, found->pid, found->start_time);
        replaced_(run);
    }
    post_(*found);
}

}  // namespace supd::daemon
