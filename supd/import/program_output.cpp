#include "program_output.hpp"

#include <sys/stat.h>

#include "supd/base/hash.hpp"
#include "supd/base/text.hpp"
#include "supd/import/names.hpp"

namespace supd::importer {
namespace {

constexpr std::string_view captured = R"("capture")";

// supd writes to its own stdout and stderr as they are, even if they cannot be opened again by name.
std::string plain_name_of(const std::string& path) {
    if (path == "/dev/fd/1" || path == "/proc/self/fd/1") return "/dev/stdout";
    if (path == "/dev/fd/2" || path == "/proc/self/fd/2") return "/dev/stderr";
    return path;
}

// supervisord's names end in random letters. These come from a hash, so that a reload finds no change, and
// pass over any name that another user has taken.
std::string automatic_path(const std::string& worker, const std::string& stream,
                           const LogSettings& settings) {
    for (int attempt = 0;; ++attempt) {
        const uint64_t hash =
            stable_hash(fmt::format("{} {} {} {}", attempt, worker, stream, settings.config_file));
        std::string path = fmt::format("{}/{}-{}---{}-{:08x}.log", settings.automatic_directory,
                                       process_of(worker, "").name, stream, settings.identifier, hash >> 32);
        struct stat status {};
        if (::lstat(path.c_str(), &status) < 0) return path;
        if (S_ISREG(status.st_mode) && status.st_uid == settings.owner && status.st_nlink == 1) return path;
    }
}

// The TOML value for one stream, which is "stdout" or "stderr".
std::string destination(SectionReader& reader, const Table& worker, const std::string& stream,
                        const GlobalSettings& globals) {
    const LogSettings& settings = globals.logs;
    const std::string key = stream + "_logfile";
    const std::string given = reader.text(key).value_or("auto");
    const std::string word = keyword_form(given);
    const bool has_log_events = reader.flag(stream + "_events_enabled") == true;
    const bool is_echoed = settings.echoes_all_output || (settings.echoes_log_events && has_log_events);
    std::vector<std::string> keys{"verbatim = true"};
    if (is_echoed) keys.emplace_back("echo = true");

    if (word == "syslog") {
        reader.warn_left_out(key, "supd does not write to syslog, so this goes to its stdout");
        return std::string{captured};
    }
    if (word.empty() || word == "none" || word == "off")
        return std::string{is_echoed ? captured : R"("null")"};
    if (word == "auto") {
        if (settings.automatic_directory.empty()) return std::string{captured};
        keys.emplace_back("owner_only = true");
        if (settings.clears_automatic_files) keys.emplace_back("clear_at_boot = true");
        return log_file_table(reader, key, automatic_path(worker.name, stream, settings), keys);
    }
    require_directory_of(reader, key, given);
    keys.emplace_back(R"(create_mode = "666")");
    const std::string path = path_from(reader, key, plain_name_of(given), globals);
    return log_file_table(reader, key, path, keys);
}

// supervisord checks these even where they have no effect.
void check_other_keys(SectionReader& reader, const std::string& stream) {
    const std::string syslog = stream + "_syslog";
    if (reader.flag(syslog) == true) reader.warn_left_out(syslog, "supd does not write to syslog");
    reader.bytes(stream + "_logfile_maxbytes");
    reader.clamped(stream + "_logfile_backups", 0, INT32_MAX);
    reader.bytes(stream + "_capture_maxbytes");
    reader.flag(stream + "_events_enabled");
}

}  // namespace

void import_output(SectionReader& reader, Table& worker, const GlobalSettings& globals) {
    for (const char* stream : {"stdout", "stderr"}) check_other_keys(reader, stream);
    const std::string out = destination(reader, worker, "stdout", globals);
    if (out != captured) worker.set("output", out);
    if (reader.flag("redirect_stderr") == true) return;
    // supervisorctl tells by the key that stderr has a log of its own.
    const std::string error = destination(reader, worker, "stderr", globals);
    if (error != out || reader.options().as_supervisord) worker.set("stderr", error);
}

}  // namespace supd::importer
