#pragma once

#include <cstdint>
#include <string>

#include "session.hpp"

namespace supctl::supervisorctl {

// Where the output of one stream can be read.
struct LogSource {
    enum class Kind : uint8_t {
        none,
        unreadable,  // a pipe or a terminal
        file,
        memory,  // supd's recent lines
    };

    Kind kind = Kind::none;
    std::string path;
    std::string worker;  // empty for supd's own lines
    std::string stream;  // "stdout" or "stderr"

    request::Logs request_for(uint32_t lines, bool follow) const;
    // What an item of that request adds to the log, which may be nothing.
    std::string text_of(const Json& item) const;
};

LogSource log_of(Session& session, const Process& process, std::string_view stream);
Result<LogSource> main_log(Session& session);

// The last `bytes` of a file or of the recent lines. As in supervisord, 0 is all, and -N is all but the first
// N.
Result<std::string> read_log(const Session& session, const LogSource& source, int64_t bytes);

}  // namespace supctl::supervisorctl
