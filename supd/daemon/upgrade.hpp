#pragma once

#include <functional>
#include <vector>

#include "snapshot.hpp"

namespace supd::daemon {

// Makes supd the binary now on disk. At one quiet moment that binary is run on a snapshot, to prove that it
// can load it; at the next, supd executes it with a fresh one.
class Upgrade {
public:
    struct Dependencies {
        loop::Loop& loop;
        const engine::State& state;
        const std::string& program;
        char** argv;
        logs::Logs& logs;
        HelperProcesses& helpers;
        control::Server& server;
        std::function<bool()> is_quiet;
        std::function<Snapshot()> snapshot;
    };

    explicit Upgrade(Dependencies uses);

    void request(control::ClientId client, bool wants_progress);  // 0 if nobody waits
    // To be called whenever the tree may have become quiet.
    void consider();
    void fail(std::string_view cause);

private:
    enum class Stage : uint8_t { unwanted, wanted, checking, checked };

    void send_progress();
    void proceed();
    Result<> check_new_binary();
    void check_finished(const Result<std::string>& answer);
    Error execute();

    Dependencies uses_;
    Stage stage_ = Stage::unwanted;
    std::vector<control::ClientId> clients_;
    std::vector<control::ClientId> progress_clients_;
    std::string checked_file_;
    HelperProcesses::Handle check_;
    loop::Deferred next_step_;
    loop::Timer progress_timer_;
};

void set_close_on_exec(const std::vector<int>& descriptors, bool closes);

}  // namespace supd::daemon
