#pragma once

#include <functional>
#include <vector>

#include "snapshot.hpp"

namespace supd::daemon {

// Makes supd the binary now on disk. At one quiet moment that binary is run on a snapshot, to prove that it
// can load it; at the next, supd executes it with a fresh one.
class Upgrade {
public:
    struct Subject {
        std::function<bool()> is_quiet;
        std::function<Snapshot()> snapshot;
    };

    Upgrade(Host& host, control::Server& server, char** argv, Subject subject);

    void request(control::ClientId client, bool wants_progress);  // 0 if nobody waits
    // To be called whenever the tree may have become quiet.
    void consider();
    void fail(std::string_view cause);

private:
    enum class Stage : uint8_t { unwanted, wanted, proving, proven };

    void tell_progress();
    void proceed();
    Result<> prove();
    void judge(const Result<std::string>& answer);
    Error execute();

    Host& host_;
    control::Server& server_;
    char** argv_;
    Subject subject_;
    Stage stage_ = Stage::unwanted;
    std::vector<control::ClientId> clients_;
    std::vector<control::ClientId> curious_clients_;
    std::string proven_file_;
    Errands::Ticket proof_;
    loop::Deferred next_step_;
    loop::Timer progress_timer_;
};

void set_close_on_exec(const std::vector<int>& descriptors, bool closes);

}  // namespace supd::daemon
