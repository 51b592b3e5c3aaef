#pragma once

#include <deque>
#include <functional>

#include "env_file_changes.hpp"
#include "journal_files.hpp"
#include "post_event.hpp"
#include "supd/engine/state.hpp"
#include "supd/loop/blocking_call.hpp"
#include "supd/process/forked_call.hpp"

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
        const std::string& file;
        spec::Tree& tree;
        std::function<std::map<engine::NodeId, uint64_t>()> env_file_digests;
        loop::Callback tree_changed;
        loop::Callback became_idle;
    };

    struct Request {
        bool dry_run = false;
        bool by_signal = false;
        bool rolling = false;
        // Gets the `result` of `reload`, or the error, which for a broken file is its whole report. Returns
        // the id for the engine's command.
        std::function<engine::RequestId(const Result<std::string>&)> on_read;
    };

    explicit Reloader(Dependencies uses);

    void request(Request request);
    void fail_all(const Error& error);
    bool is_idle() const { return requests_.empty(); }
    record::ReloadPending pending() const;

private:
    void read_env_files();
    void read_file(const Result<std::vector<EnvFileUse>>& outdated);
    void file_read(const Result<std::string>& answer);

    Dependencies uses_;
    std::deque<Request> requests_;  // the first is being read
    loop::BlockingCall env_files_call_;
    loop::Timer env_files_timer_;
    std::unique_ptr<process::ForkedCall> call_;
};

}  // namespace supd::daemon
