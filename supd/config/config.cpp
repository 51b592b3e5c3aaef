#include "supd/config/config.hpp"

#include <set>

#include "assembly.hpp"
#include "child_tables.hpp"
#include "supd/base/bounds.hpp"
#include "warnings.hpp"

namespace supd::config {
namespace {

// What the supd process of this supervisor will find in its environment.
Environment nested_environment(const Environment& above, const spec::Child& child) {
    const spec::ExecContext& exec = child.worker->exec_context;
    Environment below = above;
    if (!exec.user.empty()) below = {{{"HOME", "/"}, {"USER", exec.user}, {"LOGNAME", exec.user}}, false};
    below.own["SUPD_NAME"] = child.name;
    below.own["SUPD_INSTANCE"] = "1";
    for (const auto& [name, value] : exec.env)
        below.own[name] = spec::has_env_reference(value) ? "1" : spec::for_instance(value, "1");
    // A message about that file could show the value of a secret, so this stands in for it.
    for (const auto& [name, path] : exec.secrets) below.own[name] = "1";
    return below;
}

// Reads a tree, and checks the files of its supervisor processes.
class TreeReader {
public:
    explicit TreeReader(const Options& options) : options_(options) {}

    std::optional<spec::Tree> read(std::string text, const std::string& path, const Environment& environment,
                                   Diagnostics& diagnostics) {
        const bool is_outermost = open_files_.empty();
        const Mode mode = is_outermost ? options_.mode : Mode{options_.mode.dev, true};
        Sources sources = read_sources(std::move(text), path, environment, mode, diagnostics);
        if (is_outermost) inputs = std::move(sources.inputs);
        if (is_outermost) process = std::move(sources.process);
        if (is_outermost || options_.warn)
            std::ranges::move(sources.translation_warnings, std::back_inserter(translation_warnings));
        spec::ChildPtr root = assemble(sources, diagnostics);
        if (root && options_.warn) add_warnings(sources, *root, sources.environment, options_, diagnostics);
        open_files_.emplace_back(identity_of(path), path);
        for (const ChildEntry& entry : sources.entries) {
            if (entry.child->is_supervisor_process())
                check_nested_file(entry, sources.environment, diagnostics);
        }
        open_files_.pop_back();
        if (diagnostics.errors() > 0) return std::nullopt;
        return spec::Tree{std::move(root), sources.defaults, sources.daemon, sources.default_keys};
    }

    std::vector<std::string> translation_warnings;
    InputFiles inputs;
    importer::ProcessSettings process;

private:
    void check_nested_file(const ChildEntry& entry, const Environment& environment,
                           Diagnostics& diagnostics) {
        const std::string& pattern = entry.child->worker->exec_context.tree_file;
        const std::string path = spec::for_instance(pattern, "1");
        const Position at = entry.table->position_of("file");
        const std::optional<FileIdentity> identity = identity_of(path);
        if (std::optional<std::string> problem = recursion_through(identity, path)) {
            diagnostics.error(at, std::move(*problem));
            ++recursions_;
            return;
        }
        if (identity ? !checked_files_.insert(*identity).second : path != pattern) return;
        Result<std::string> text = read_file(path, bounds::tree_bytes);
        if (!text) {
            if (options_.warn) diagnostics.error(at, "file: " + text.error().message);
            return;
        }
        // The other errors of that file are its own supd's to report, and must not keep this tree from
        // running.
        const size_t recursions_before = recursions_;
        Diagnostics nested;
        read(std::move(*text), path, nested_environment(environment, *entry.child), nested);
        if (options_.warn || recursions_ > recursions_before) diagnostics.append(std::move(nested));
    }

    std::optional<std::string> recursion_through(const std::optional<FileIdentity>& identity,
                                                 const std::string& path) const {
        if (open_files_.size() > bounds::nesting) {
            return fmt::format("supervisor processes nest deeper than the limit of {}; flatten the tree",
                               bounds::nesting);
        }
        std::vector<std::string> cycle;
        for (const auto& [above, name] : open_files_) {
            if (!cycle.empty() || (identity && above == identity)) cycle.push_back(name);
        }
        if (cycle.empty()) return std::nullopt;
        return fmt::format("this file names itself ({} -> {}), so supd would start without end; name another",
                           join(cycle, " -> "), path);
    }

    const Options& options_;
    std::vector<std::pair<std::optional<FileIdentity>, std::string>> open_files_;
    std::set<FileIdentity> checked_files_;
    size_t recursions_ = 0;
};

Loaded read_tree(std::string text, const std::string& path, const Options& options) {
    Diagnostics diagnostics;
    Environment environment;
    for (const std::string& file : options.mode.env_files) environment.files.push_back({file, true});
    TreeReader reader{options};
    std::optional<spec::Tree> tree = reader.read(std::move(text), path, environment, diagnostics);
    Loaded loaded{std::move(tree),
                  diagnostics.render(),
                  diagnostics.errors(),
                  diagnostics.warnings(),
                  std::move(reader.translation_warnings),
                  std::move(reader.inputs),
                  std::move(reader.process)};
    if (options.warn && !loaded.translation_warnings.empty()) {
        loaded.report.insert(0, join(loaded.translation_warnings, "\n") + "\n");
        loaded.warnings += loaded.translation_warnings.size();
    }
    return loaded;
}

// Release 1.0.0 did not record the keys, so those that differ from the built-in defaults count as given too.
ParsedChild as_parsed(const spec::Child& defaults, const std::vector<std::string>& keys) {
    ParsedChild parsed{defaults, defaults.worker ? *defaults.worker : spec::Worker{}};
    parsed.keys_read.assign(keys.begin(), keys.end());
    const auto note_if_given = [&](std::string_view key, const auto& value, const auto& built_in) {
        if (value != built_in) parsed.keys_read.push_back(key);
    };
    for_each_field_pair(parsed.child, spec::Child{}, note_if_given);
    for_each_field_pair(parsed.worker, spec::Worker{}, note_if_given);
    for_each_field_pair(parsed.worker.exec_context, spec::ExecContext{}, note_if_given);
    return parsed;
}

Loaded refused(const std::string& message) { return {.report = "error: " + message + "\n", .errors = 1}; }

}  // namespace

Loaded load(const std::string& path, const Options& options) try {
    Result<std::string> text = read_file(path, bounds::tree_bytes, options.pipes);
    if (text) return read_tree(std::move(*text), path, options);
    return refused(text.error().message + (text.error().code == EISDIR ? "; name the tree file in it" : ""));
} catch (const std::bad_alloc&) {
    return refused(fmt::format(
        "there is too little memory to read {}; give supd more, or make the tree smaller", printable(path)));
}

Loaded parse(std::string_view text, const std::string& path, const Options& options) {
    if (text.size() <= bounds::tree_bytes) return read_tree(std::string{text}, path, options);
    return refused(
        fmt::format("{} is larger than the limit of {} bytes", printable(path), bounds::tree_bytes));
}

Result<spec::ChildPtr> parse_worker(const std::string& name, std::string_view keys,
                                    const std::string& directory, const spec::Child& defaults,
                                    const std::vector<std::string>& default_keys, bool dev) {
    Diagnostics diagnostics;
    if (const auto problem = spec::name_problem(name)) {
        return failure(R"("{}" cannot be a name, as {}; choose another)", printable(name), *problem);
    }
    std::optional<TomlNode> table =
        parse_document(diagnostics.add_file(name, std::string{keys}), diagnostics);
    if (!table) return Error{join(diagnostics.messages(), "\n")};
    table->key = name;

    ReadContext context{diagnostics, nullptr, directory};
    context.dev = dev;
    ParsedChild parsed = read_worker({*table, context}, as_parsed(defaults, default_keys));
    if (diagnostics.errors() > 0) return Error{join(diagnostics.messages(), "\n")};
    if (!parsed.enabled) return failure("{} has enabled = false, so there is nothing to add", name);
    if (!defaults.worker || *defaults.worker != parsed.worker) {
        parsed.child.worker = std::make_shared<spec::Worker>(std::move(parsed.worker));
    }
    return spec::ChildPtr{std::make_shared<spec::Child>(std::move(parsed.child))};
}

std::string json_schema() { return schema::document(file_schema()); }

}  // namespace supd::config
