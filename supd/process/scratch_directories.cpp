#include "supd/process/scratch_directories.hpp"

#include <algorithm>

#include "directories.hpp"
#include "scratch_roots.hpp"

namespace supd::process {
namespace {

using StepKind = loop::BlockingQueues::Kind;

constexpr const char* request_queue = "scratch requests";
constexpr const char* deletion_queue = "scratch deletions";

}  // namespace

ScratchDirectories::ScratchDirectories(
    loop::BlockingQueues& queues, ScratchLocation location, OnResourceChange on_change,
    std::function<void(const std::string& worker, const std::string& path)> on_set_aside)
    : queues_(queues),
      location_(std::move(location)),
      on_change_(std::move(on_change)),
      on_set_aside_(std::move(on_set_aside)) {}

// `work` takes a ScratchRoots and returns a Result, which `done` gets.
template <typename Work, typename Done>
loop::BlockingQueues::Ticket ScratchDirectories::push(StepKind kind, Work work, Done done) {
    using Outcome = Result<std::pair<ScratchRoots, std::invoke_result_t<Work, ScratchRoots&>>>;
    const auto make_work = [this, work] {
        return [work, roots = ScratchRoots{location_, roots_}]() mutable -> Outcome {
            auto result = work(roots);
            return std::pair{std::move(roots), std::move(result)};
        };
    };
    return queues_.push(request_queue, kind, make_work, [this, done](Outcome outcome) {
        if (!outcome) return done(outcome.error());
        record(outcome->first);
        done(std::move(outcome->second));
    });
}

void ScratchDirectories::record(const ScratchRoots& changed) {
    for (const std::string& root : std::vector{roots_}) {
        if (std::ranges::count(changed.roots, root) == 0) remove_root(root);
    }
    for (const std::string& root : changed.roots) {
        if (std::ranges::count(roots_, root) > 0) continue;
        roots_.push_back(root);
        on_change_(ScratchRootAdded{root});
    }
    for (const std::string& path : changed.trash) delete_later(path);
}

void ScratchDirectories::remove_root(const std::string& root) {
    if (std::erase(roots_, root) > 0) on_change_(ScratchRootRemoved{root});
}

void ScratchDirectories::delete_later(const std::string& path) {
    const auto work = [path, removed = entries_removed_]() -> Result<> {
        if (!is_own_directory(path.substr(0, path.rfind('/')))) return {};
        return remove_tree(path, *removed);
    };
    queues_.push(
        deletion_queue, StepKind::background, [work]() -> const auto& { return work; },
        [](const Result<>&) {});
}

loop::BlockingQueues::Ticket ScratchDirectories::acquire(const std::string& worker,
                                                         const std::optional<Identity>& owner,
                                                         std::function<void(Result<>)> done) {
    paths_.try_emplace(worker);
    return push(
        StepKind::request, [worker, owner](ScratchRoots& roots) { return roots.acquire(worker, owner); },
        [this, worker, done = std::move(done)](const Result<std::string>& path) {
            if (!path) return done(path.error());
            if (paths_.contains(worker)) paths_[worker] = *path;
            done({});
        });
}

Result<std::string> ScratchDirectories::path_of(const std::string& worker) const {
    const auto found = paths_.find(worker);
    // A hook can start straight after `restore`, before the roots have been read.
    if (found == paths_.end() && !knows_all_workers_ && roots_.size() == 1 && !disposals_.contains(worker))
        return ScratchRoots::current_directory(roots_.front(), worker);
    if (found == paths_.end() || found->second.empty()) return failure("its state directory was removed");
    return found->second;
}

void ScratchDirectories::dispose(const std::string& worker, Disposal disposal) {
    if (knows_all_workers_ && !paths_.contains(worker)) return;
    if (disposal == Disposal::drop) paths_.erase(worker);
    push_disposal(worker, disposal);
    on_change_(DisposalRequested{worker, disposals_.at(worker).disposal});
}

void ScratchDirectories::push_disposal(const std::string& worker, Disposal disposal) {
    PendingDisposal& pending = disposals_[worker];
    pending = {std::max(pending.disposal, disposal), pending.steps + 1};
    const auto work = [worker, disposal](ScratchRoots& roots) -> Result<std::string> {
        if (disposal == Disposal::set_aside) return roots.set_aside(worker).value_or("");
        roots.drop(worker);
        return {};
    };
    push(StepKind::awaited, work, [this, worker](const Result<std::string>& kept) {
        if (--disposals_.at(worker).steps == 0) {
            disposals_.erase(worker);
            on_change_(DisposalFinished{worker});
        }
        if (kept && !kept->empty()) on_set_aside_(worker, *kept);
    });
}

void ScratchDirectories::remove_all() {
    if (roots_.empty() && paths_.empty() && disposals_.empty()) return;
    queues_.cancel_all(request_queue);
    queues_.cancel_all(deletion_queue);
    const auto work = [removed = entries_removed_](ScratchRoots& all) -> Result<> {
        std::erase_if(all.roots, [&](const std::string& root) {
            return !is_own_directory(root) || remove_tree(root, *removed);
        });
        return {};
    };
    push(StepKind::background, work, [](const Result<>&) {});
}

SavedDirectories ScratchDirectories::save() const {
    SavedDirectories saved{roots_};
    for (const auto& [worker, pending] : disposals_) saved.disposals[worker] = pending.disposal;
    return saved;
}

void ScratchDirectories::restore(const SavedDirectories& saved) {
    roots_ = saved.roots;
    for (const auto& [worker, disposal] : saved.disposals) push_disposal(worker, disposal);
    if (roots_.empty()) return;
    knows_all_workers_ = false;
    using Found = Result<ScratchRoots::Found>;
    push(
        StepKind::background, [](ScratchRoots& roots) -> Found { return roots.scan(); },
        [this](const Found& found) {
            if (!found) return;
            for (const auto& [worker, path] : found->paths)
                paths_.try_emplace(worker, disposals_.contains(worker) ? "" : path);
            knows_all_workers_ = found->is_complete;
        });
}

}  // namespace supd::process
