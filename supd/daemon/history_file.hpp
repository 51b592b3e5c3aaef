#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "supd/logs/logs.hpp"
#include "supd/loop/blocking_call.hpp"
#include "supd/report/history.hpp"

namespace supd::daemon {

// Keeps a copy of the history in the `history_file`. Changes are appended, and the file is replaced as a
// whole at first, when it has doubled, and when it is not as supd left it. All of that happens off the loop.
class HistoryFile {
public:
    // It gets the history of earlier supds, and must pass that to History::add_earlier.
    using Loaded = std::function<void(report::History earlier)>;

    // Tells the file that supd has written from any other.
    struct Written {
        dev_t device = 0;
        ino_t inode = 0;
        size_t size = 0;
    };

    HistoryFile(loop::Loop& loop, logs::Logs& logs, const report::History& history, Loaded loaded);

    void use(const std::string& path);  // empty for none

    // Call each together with the same change to the history.
    void record(report::WallTime time, const report::Event& event);
    void record_crash(const report::Crash& crash);
    void forget_crash(const std::string& worker);

    // These wait, for 2 s at most. The first is for when supd starts, and the second for when it exits.
    void wait_until_read();
    void finish();

private:
    void append(const std::string& line);
    void next_step();
    void read();
    void write();
    void failed(const Error& error);

    loop::Loop& loop_;
    logs::Logs& logs_;
    const report::History& history_;
    Loaded loaded_;
    std::string path_;
    std::optional<Written> written_;  // none if the file has to be replaced
    size_t replace_at_size_ = 0;
    std::string unwritten_;
    bool is_out_of_date_ = false;
    bool is_calling_ = false;
    bool has_warned_ = false;
    loop::BlockingCall call_;
    loop::Timer next_step_;
};

}  // namespace supd::daemon
