#pragma once

#include <functional>
#include <vector>

#include "snapshot.hpp"

namespace supd::daemon {

// Makes supd the binary now on disk. That binary is first run on a snapshot, to prove that it can load it.
// Then the keeper executes it, with a fresh one.
class Upgrade {
public:
    struct Dependencies {
        loop::Loop& loop;
        process::SharedState& shared;
        const engine::State& state;
        const std::string& program;
        char** argv;
        logs::Logs& logs;
        HelperProcesses& helpers;
        control::Server& server;
        std::function<bool()> can_take_snapshot;
        std::function<Snapshot()> snapshot;
    };

    explicit Upgrade(Dependencies uses);

    void request(control::ClientId client, bool wants_progress);  // 0 if nobody waits
    // Call it whenever `can_take_snapshot` may have become true.
    void proceed_soon();
    void fail(std::string_view cause);

private:
    enum class Stage : uint8_t { unwanted, identifying, identified, checking };

    void send_progress();
    void identify_file();
    void proceed();
    Result<> check_new_binary();
    void check_finished(const Result<std::string>& answer);
    Error execute();

    Dependencies uses_;
    Stage stage_ = Stage::unwanted;
    std::vector<control::ClientId> clients_;
    std::vector<control::ClientId> progress_clients_;
    std::string file_on_disk_;
    std::string checked_file_;
    loop::BlockingCall identification_;
    HelperProcesses::Handle check_;
    loop::Deferred next_step_;
    loop::Timer progress_timer_;
};

std::string upgrade_failure(std::string_view cause);
void set_close_on_exec(const std::vector<int>& descriptors, bool closes);

}  // namespace supd::daemon
