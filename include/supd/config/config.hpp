#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/files.hpp"
#include "supd/base/result.hpp"
#include "supd/import/process_settings.hpp"
#include "supd/spec/tree.hpp"

// From a tree file to a spec::Tree, or to a report of the file's errors.
namespace supd::config {

// Why a key of a worker cannot work.
struct Problem {
    std::string_view key;
    std::string message;
};

struct WorkerToTry {
    const spec::Child& child;
    const spec::Daemon& daemon;
    std::string instance;
    std::string search_path;        // unless its env_file sets PATH
    bool has_its_programs = false;  // else a warning has said that one, or its user or directory, is missing
};

// What the meaning of a tree file depends on, besides the environment.
struct Mode {
    bool dev = false;
    bool is_supervisor_process = false;
    std::vector<std::string> env_files;  // the `[daemon] env_file` of the supd above
    bool as_supervisord = false;         // see importer::Options, also for the next one
    std::vector<importer::Override> overrides;
};

// `warn` looks up users, so a static program calls configure_name_lookup first.
struct Options {
    bool warn = false;  // also warn of likely mistakes, and report the errors in each supervisor's `file`
    Pipes pipes = Pipes::refused;
    bool in_container = false;  // the tree is known to be a container's, which has a short time to stop
    // With `warn`: finds what only the code that starts a worker can.
    std::function<std::vector<Problem>(const WorkerToTry&)> try_start;
    Mode mode;
};

// What a tree was read from besides its own file, as far as that could be read. All are absolute.
struct InputFiles {
    std::vector<std::string> paths;     // the daemon's env files, and the included files
    std::vector<std::string> patterns;  // of `include`, for glob(3)
    SUPD_FIELDS(paths, patterns);
};

struct Loaded {
    std::optional<spec::Tree> tree;  // absent if there is an error
    std::string report;              // as a compiler prints it, in file order, and safe for a terminal
    size_t errors = 0;
    size_t warnings = 0;
    // Whole lines about what a Procfile has and the tree lacks. With `warn` they are in the report too.
    std::vector<std::string> translation_warnings;
    InputFiles inputs;
    importer::ProcessSettings process;
};

Loaded load(const std::string& path, const Options& options = {});

// `path` names the text in the report, and relative paths start from its directory.
Loaded parse(std::string_view text, const std::string& path = "supd.toml", const Options& options = {});

// Parses a worker for `supctl add`. `keys` is the body of its table, in which `${env:...}` is ordinary text,
// and the defaults are the Tree's. An error has one line for each cause.
Result<spec::ChildPtr> parse_worker(const std::string& name, std::string_view keys,
                                    const std::string& directory, const spec::Child& defaults,
                                    const std::vector<std::string>& default_keys = {}, bool dev = false);

// The JSON Schema of a tree file.
std::string json_schema();

}  // namespace supd::config
