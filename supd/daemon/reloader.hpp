#pragma once

#include <deque>
#include <functional>

#include "env_file_changes.hpp"
#include "journal_files.hpp"
#include "post_event.hpp"
#include "settings.hpp"
#include "supd/engine/state.hpp"
#include "supd/loop/blocking_call.hpp"
#include "supd/process/forked_call.hpp"
#include "tree_file_watch.hpp"

namespace supd::daemon {

// Reads the tree file again, in another process, and gives the engine the new tree. Requests take turns, so
// an older file never replaces a newer one.
class Reloader {
public:
    struct Dependencies {
        loop::Loop& loop;
        PostEvent post;
        JournalFiles& journal;
        const engine::State& state;
        const Settings& settings;
        logs::Logs& logs;
        spec::Tree& tree;
        std::function<std::map<engine::NodeId, uint64_t>()> env_file_digests;
        loop::Callback tree_changed;
        loop::Callback became_idle;
    };

    struct Request {
        bool dry_run = false;
        bool by_signal = false;
        bool rolling = false;
        bool restarts = false;  // see engine::ReloadTree
        // Gets the `result` of `reload`, or the error, which for a broken file is its whole report. Returns
        // the id for the engine's command.
        std::function<engine::RequestId(const Result<std::string>&)> on_read;
        bool by_edit = false;
        bool skips_same_tree = false;              // then the engine is not told, and nothing is logged
        std::optional<spec::Selection> selection;  // with none, the whole tree and [daemon] are reloaded
    };

    explicit Reloader(Dependencies uses);

    void request(Request request);
    // From now on, a change of the tree's files reloads it. So does one that came before, as during an
    // upgrade.
    void follow_edits();
    void fail_all(const Error& error);
    bool is_idle() const { return requests_.empty(); }
    record::ReloadPending pending() const;

private:
    void reload_for_edit(const std::string& files);
    void read_env_files();
    void read_file(const Result<std::vector<EnvFileUse>>& outdated);
    void file_read(const Result<std::string>& bytes);

    Dependencies uses_;
    std::deque<Request> requests_;  // the first is being read
    loop::BlockingCall env_files_call_;
    loop::Timer env_files_timer_;
    std::unique_ptr<process::ForkedCall> call_;
    Time read_began_{};
    std::optional<TreeFileWatch> watch_;
};

}  // namespace supd::daemon
