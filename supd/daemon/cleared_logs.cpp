#include "cleared_logs.hpp"

namespace supd::daemon {

void ClearedLogs::clear_those_of_new_workers() {
    for (const spec::Output* file : take_new_files()) logs_.clear_file(*file);
}

std::vector<const spec::Output*> ClearedLogs::take_new_files() {
    std::vector<const spec::Output*> files;
    for (const engine::Node& node : state_.nodes) {
        if (!node.spec || !node.spec->worker || workers_.contains(node.name)) continue;
        const spec::ExecContext& exec = node.spec->worker->exec_context;
        for (const spec::Output* file : {&exec.output, exec.error_output ? &*exec.error_output : nullptr}) {
            if (file == nullptr || !file->clear_at_boot) continue;
            files.push_back(file);
            workers_.insert(node.name);
        }
    }
    return files;
}

}  // namespace supd::daemon
