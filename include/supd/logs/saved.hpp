#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "supd/logs/file_settings.hpp"

// The state of the logs that survives an upgrade. `partial`, `unsent` and `lines` are arbitrary bytes, not
// UTF-8.
namespace supd::logs {

struct SavedTerminal {
    uint32_t number = 0;  // as in /dev/pts
    uint32_t modes = 0;   // see TerminalModes
    bool discards_output = false;
};

struct SavedStream {
    int fd = -1;
    uint32_t serial = 0;
    std::string name;
    // The path of a SavedFile, "/dev/stdout" or "/dev/stderr". The journal, which stays in memory, leaves out
    // the usual "/dev/stdout".
    std::string path;
    bool pass_through = false;
    std::string partial;
    FileSettings settings;  // of its file, so that `Logs::recover` needs no SavedFile
    uint64_t inode = 0;     // of its pipe
    std::string real_path;  // of its file; see Location
    bool is_stderr = false;
    std::optional<SavedTerminal> terminal;  // `fd` is then its master
    bool verbatim = false;
    bool echo = false;
};

// False once the stream has ended, even if its descriptor's number has been used again.
bool is_still_open(const SavedStream& stream);

struct SavedFile {
    int fd = -1;  // none if the file is not open yet
    std::string path;
    FileSettings settings;
    std::string unsent;
    std::string real_path;
};

struct SavedOutput {
    std::string name;
    int64_t time = 0;   // nanoseconds since 1970
    std::string lines;  // each ends in a newline
    bool is_of_earlier_run = false;
    bool is_stderr = false;
};

struct Saved {
    std::vector<SavedStream> streams;
    std::vector<SavedFile> files;
    std::vector<SavedOutput> recent;
    std::string unsent_stdout;
    std::string unsent_stderr;
    uint32_t last_serial = 0;
    uint64_t lines_lost = 0;
};

}  // namespace supd::logs
