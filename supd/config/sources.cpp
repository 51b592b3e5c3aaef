#include "sources.hpp"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <set>

#include "child_tables.hpp"
#include "dev_defaults.hpp"
#include "file_values.hpp"
#include "intern.hpp"
#include "main_document.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/current_directory.hpp"
#include "supd/base/files.hpp"
#include "supd/process/exec_context.hpp"

namespace supd::config {
namespace {

// The top-level keys of one file.
struct Sections {
    std::optional<Value> include, defaults, daemon, supervisors, workers;
};

schema::Type worker_schema() { return table_schema(worker_keys(), child_keys(), process_keys()); }

constexpr Key<Sections> section_keys[] = {
    {"include", "More files to read after this one. * and ? match as in a shell.", "['conf.d/*.toml']",
     schema::texts, [](const Value& v, Sections& s) { s.include.emplace(v); }},
    {"defaults", "Keys for every worker of this file, and of the files that it includes.", "{ nice = 5 }",
     worker_schema, [](const Value& v, Sections& s) { s.defaults.emplace(v); }},
    {"daemon", "Settings of supd itself.", "{ cgroup = 'off' }", [] { return table_schema(daemon_keys()); },
     [](const Value& v, Sections& s) { s.daemon.emplace(v); }},
    {"supervisor", "Supervisors, by name. The top one is root.", "{ app = {} }",
     [] {
         return schema::tables_by_name(
             table_schema(supervisor_keys(), child_keys(), file_keys(), process_keys()));
     },
     [](const Value& v, Sections& s) { s.supervisors.emplace(v); }},
    {"worker", "Workers, by name.", "{ app = { command = 'app' } }",
     [] { return schema::tables_by_name(worker_schema()); },
     [](const Value& v, Sections& s) { s.workers.emplace(v); }},
};

// Roughly the memory that a copy of the node's values takes.
size_t bytes_of(const TomlNode& node) {
    size_t bytes = node.key.size() + node.text.size() + sizeof(std::string);
    for (const TomlNode& child : node.children) bytes += bytes_of(child);
    return bytes;
}

bool has_wildcard(std::string_view pattern) { return pattern.find_first_of("*?[") != std::string_view::npos; }

std::string pattern_from(const std::string& directory, const std::string& pattern) {
    std::string escaped;
    for (const char letter : directory) {
        if (has_wildcard({&letter, 1}) || letter == '\\') escaped += '\\';
        escaped += letter;
    }
    return path_from(escaped, pattern);
}

// In the order of their names. A directory that is not there has no files; one that cannot be read is an
// error.
Result<std::vector<std::string>> files_matching(const std::string& directory, const std::string& pattern) {
    if (!has_wildcard(pattern)) return std::vector{path_from(directory, pattern)};
    glob_t found{};
    const auto is_fatal = [](const char*, int code) -> int { return code != ENOENT && code != ENOTDIR; };
    const int outcome = ::glob(pattern_from(directory, pattern).c_str(), 0, is_fatal, &found);
    const Error error = errno_error("cannot search for {}", pattern);
    std::vector<std::string> paths{found.gl_pathv, found.gl_pathv + found.gl_pathc};
    ::globfree(&found);
    if (outcome != 0 && outcome != GLOB_NOMATCH) return error;
    return paths;
}

class SourceReader {
public:
    SourceReader(const Environment& environment, const Mode& mode, Diagnostics& diagnostics)
        : mode_(mode), diagnostics_(diagnostics) {
        sources_.environment = environment;
        sources_.dev = mode.dev;
        if (mode.dev) sources_.daemon = dev_daemon();
    }

    Sources read(std::string text, const std::string& path) {
        if (const auto identity = identity_of(path)) seen_.insert(*identity);
        bytes_ = text.size();
        sources_.environment.own["SUPD_TREE_DIR"] = path_from(current_directory_, directory_of(path));
        read_document(parse_main_document(std::move(text), path, mode_, diagnostics_, sources_), path, {});
        sources_.disabled = find_disabled(child_tables(), sources_.environment);
        if (!files_.empty()) save_defaults(files_.front().defaults.parsed);
        for (File& file : files_) {
            file.context.expanded_bytes = expanded_bytes_;
            read_children(file.sections, file.defaults);
            expanded_bytes_ = file.context.expanded_bytes;
        }
        sources_.daemon.env_file = sources_.environment.files;
        return std::move(sources_);
    }

private:
    struct Defaults {
        ParsedChild parsed;
        size_t bytes = 0;
    };

    struct File {
        ReadContext context;
        Defaults defaults;
        Sections sections;
    };

    // Reads all but the children, as which of them are disabled may depend on a later file.
    void read_document(std::optional<TomlNode> document, const std::string& path, const Defaults& inherited) {
        if (!document) {
            sources_.is_complete = false;
            return;
        }
        files_.push_back({{diagnostics_, &sources_.environment,
                           path_from(current_directory_, directory_of(path)), expanded_bytes_},
                          inherited});
        File& file = files_.back();
        ReadContext& context = file.context;
        context.dev = mode_.dev;
        Defaults& defaults = file.defaults;
        Sections& sections = file.sections;
        read_sections({sources_.documents.emplace_back(std::move(*document)), context}, sections);
        if (open_files_.empty()) {
            load_env_files(sources_.documents.back(), context.directory);
            defaults.parsed.worker.exec_context.daemon_env = daemon_env_;
        }
        if (const auto& table = sections.defaults) {
            const size_t before = context.expanded_bytes;
            table->try_read([&] { defaults.parsed = read_defaults(*table, defaults.parsed); });
            defaults.bytes += bytes_of(table->node()) + context.expanded_bytes - before;
        }
        if (sections.daemon) read_daemon(*sections.daemon);
        expanded_bytes_ = context.expanded_bytes + defaults.bytes;
        if (!sections.include) return;
        open_files_.push_back(identity_of(path));
        read_includes(*sections.include, directory_of(path), defaults);
        open_files_.pop_back();
    }

    // Before any other key, since they may use its variables. `read_daemon` reports a mistake in this one.
    void load_env_files(const TomlNode& document, const std::string& directory) {
        Environment& environment = sources_.environment;
        const TomlNode* table = document.find("daemon");
        const TomlNode* key = table != nullptr ? table->find("env_file") : nullptr;
        if (key != nullptr) {
            Diagnostics ignored;
            ReadContext context{ignored, &environment, directory};
            const Value value{*key, context};
            value.try_read([&] {
                std::ranges::move(read_daemon_env_files(value), std::back_inserter(environment.files));
            });
        } else if (mode_.dev && !mode_.is_supervisor_process) {
            if (directory != current_directory_)
                environment.files.push_back({path_from(directory, ".env"), true});
            environment.files.push_back({path_from(current_directory_, ".env"), true});
        }
        if (environment.files.empty()) return;
        for (const spec::EnvFile& file : environment.files) sources_.inputs.paths.push_back(file.path);
        Result<process::Variables> variables = process::read_env_files(environment.files);
        if (!variables)
            return diagnostics_.error(key != nullptr ? key->position : Position{}, variables.error().message);
        daemon_env_ = {environment.files, process::digest_of(*variables)};
        environment.from_files = std::move(*variables);
    }

    void read_sections(const Value& document, Sections& sections) {
        document.each_member([&](const Value& member) {
            if (read_key(section_keys, member, sections)) return;
            if (member.is(TomlNode::Type::table)) sources_.is_complete = false;
            const std::string_view home = find_key(daemon_keys(), member.name())       ? "[daemon]"
                                          : find_key(supervisor_keys(), member.name()) ? "[supervisor.root]"
                                          : find_key(worker_keys(), member.name())     ? "[worker.NAME]"
                                                                                       : "";
            if (home.empty()) refuse_unknown_key(member, "a tree file", names_of(section_keys));
            member.refuse_key(fmt::format("{} is outside any table; put it below {}", member.name(), home));
        });
    }

    std::vector<ChildTable> child_tables() const {
        std::vector<ChildTable> tables;
        const auto add = [&](const std::optional<Value>& section, bool is_supervisor, bool is_enabled) {
            if (!section) return;
            for (const TomlNode& table : section->node().children)
                tables.push_back({&table, is_supervisor, is_enabled});
        };
        for (const File& file : files_) {
            add(file.sections.supervisors, true, true);
            add(file.sections.workers, false, file.defaults.parsed.enabled);
        }
        return tables;
    }

    void drop_disabled_names(ParsedChild& parsed) const {
        const auto is_disabled = [this](std::string_view name) {
            return sources_.disabled.names.contains(name);
        };
        std::erase_if(parsed.worker.links, is_disabled);
        std::erase_if(parsed.worker.monitors, is_disabled);
        std::erase_if(parsed.children, [&](const NameAtPosition& each) { return is_disabled(each.name); });
    }

    void save_defaults(ParsedChild parsed) {
        drop_disabled_names(parsed);
        auto child = std::make_shared<spec::Child>(parsed.child);
        child->worker = workers_.intern(parsed.worker);
        sources_.defaults = std::move(child);
        sources_.default_keys.assign(parsed.keys_read.begin(), parsed.keys_read.end());
    }

    void read_daemon(const Value& table) {
        if (open_files_.empty()) {
            read_table(table, daemon_keys(), sources_.daemon);
        } else {
            diagnostics_.error(table.node().key_position,
                               "an included file cannot have [daemon]; move it to the main file");
        }
    }

    void read_children(const Sections& sections, const Defaults& defaults) {
        const auto first = static_cast<ptrdiff_t>(sources_.entries.size());
        read_tables(sections.supervisors,
                    [&](const Value& table) { return read_supervisor(table, daemon_env_); });
        const auto first_worker = static_cast<ptrdiff_t>(sources_.entries.size());
        read_tables(sections.workers, [&](const Value& table) {
            if ((table.context().expanded_bytes += defaults.bytes) > bounds::expanded_bytes) {
                is_over_limit_ = true;
                table.refuse_key(
                    fmt::format("with [defaults] in every worker, the tree grows past the limit of {} "
                                "bytes; move large values to an env_file",
                                bounds::expanded_bytes));
            }
            return read_worker(table, defaults.parsed);
        });
        const auto begin = sources_.entries.begin();
        std::inplace_merge(begin + first, begin + first_worker, sources_.entries.end(),
                           [](auto& a, auto& b) { return a.table->key_position < b.table->key_position; });
    }

    void read_tables(const std::optional<Value>& section, FunctionRef<ParsedChild(const Value&)> read) {
        if (!section) return;
        const std::string_view kind = section->name();
        if (!section->is(TomlNode::Type::table)) {
            diagnostics_.error(section->node().key_position,
                               fmt::format("each {0} is a table with a name; write [{0}.NAME]", kind));
            sources_.is_complete = false;
            return;
        }
        section->each_member([&](const Value& table) {
            if (sources_.disabled.tables.contains(&table.node())) return;
            const bool was_complete = std::exchange(sources_.is_complete, false);
            if (is_over_limit_) return;
            if (!table.is(TomlNode::Type::table)) {
                table.refuse_key(
                    fmt::format("{0}.{1} is not a table; a {0}'s keys go below a header such as [{0}.NAME]",
                                kind, table.name()));
            }
            if (sources_.entries.size() == bounds::children) {
                is_over_limit_ = true;
                table.refuse_key(fmt::format("the tree has more children than the limit of {}; split it",
                                             bounds::children));
            }
            const size_t errors = diagnostics_.errors();
            add_entry(table.node(), read(table), kind == "worker");
            sources_.entries.back().is_valid = diagnostics_.errors() == errors;
            sources_.is_complete = was_complete;
        });
    }

    void add_entry(const TomlNode& table, ParsedChild parsed, bool is_worker) {
        drop_disabled_names(parsed);
        ChildEntry entry{&table, std::make_shared<spec::Child>(std::move(parsed.child))};
        if (is_worker || !parsed.worker.exec_context.tree_file.empty()) {
            entry.child->worker = workers_.intern(std::move(parsed.worker));
        } else {
            entry.child->supervisor = entry.supervisor =
                std::make_shared<spec::Supervisor>(std::move(parsed.supervisor));
        }
        entry.children = std::move(parsed.children);
        if (!parsed.instance_uses.empty()) entry.instance_use = parsed.instance_uses.back();
        sources_.entries.push_back(std::move(entry));
    }

    void read_includes(const Value& patterns, const std::string& directory, const Defaults& defaults) {
        const auto include = [&](const Value& item) {
            const bool was_complete = std::exchange(sources_.is_complete, false);
            const std::string pattern =
                item.is(TomlNode::Type::string) ? item.text_without_instance("paths") : item.text("paths");
            if (has_wildcard(pattern))
                sources_.inputs.patterns.push_back(
                    pattern_from(path_from(current_directory_, directory), pattern));
            const std::vector<std::string> paths = item.unwrap(files_matching(directory, pattern));
            sources_.is_complete = was_complete;
            for (const std::string& path : paths) {
                if (is_over_limit_) return;
                item.try_read([&] { read_included(item, path, has_wildcard(pattern), defaults); });
            }
        };
        if (!patterns.is(TomlNode::Type::array)) sources_.is_complete = false;
        patterns.try_read([&] { patterns.each_item(R"(an array such as ["conf.d/*.toml"])", include); });
    }

    // A file is read once, so "*.toml" may match the including file itself.
    void read_included(const Value& item, const std::string& path, bool is_match, const Defaults& defaults) {
        if (!is_match) sources_.inputs.paths.push_back(path_from(current_directory_, path));
        const std::optional<FileIdentity> identity = identity_of(path);
        if (identity && !seen_.insert(*identity).second) {
            if (is_match || std::find(open_files_.begin(), open_files_.end(), identity) == open_files_.end())
                return;
            item.refuse(fmt::format("{} includes itself; remove this entry", path));
        }
        Result<std::string> text = read_file(path, bounds::tree_bytes);
        if (const std::optional<std::string> limit = text ? limit_passed_by(*text) : std::nullopt) {
            is_over_limit_ = true;
            text = failure("{} passes the limit of {}; include less", path, *limit);
        }
        if (!text) sources_.is_complete = false;
        const uint32_t file = diagnostics_.add_file(path, item.unwrap(std::move(text)));
        bytes_ += diagnostics_.text_of(file).size();
        read_document(parse_document(file, diagnostics_), path, defaults);
    }

    std::optional<std::string> limit_passed_by(const std::string& text) const {
        if (seen_.size() > bounds::included_files + 1)
            return fmt::format("{} included files", bounds::included_files);
        if (open_files_.size() > bounds::nesting)
            return fmt::format("{} includes inside each other", bounds::nesting);
        if (bytes_ + text.size() > bounds::tree_bytes)
            return fmt::format("{} bytes in all files", bounds::tree_bytes);
        if (expanded_bytes_ > bounds::expanded_bytes)
            return fmt::format("{} bytes of [defaults] and variables", bounds::expanded_bytes);
        return std::nullopt;
    }

    const Mode& mode_;
    Diagnostics& diagnostics_;
    const std::string current_directory_ = current_directory();
    Sources sources_;
    spec::DaemonEnv daemon_env_;
    std::deque<File> files_;
    WorkerInterner workers_;
    std::set<FileIdentity> seen_;
    std::vector<std::optional<FileIdentity>> open_files_;  // those that include the one being read
    size_t bytes_ = 0;
    size_t expanded_bytes_ = 0;
    bool is_over_limit_ = false;  // a limit has been exceeded and reported, so reading stops
};

}  // namespace

Sources read_sources(std::string text, const std::string& path, const Environment& environment,
                     const Mode& mode, Diagnostics& diagnostics) {
    return SourceReader{environment, mode, diagnostics}.read(std::move(text), path);
}

schema::Type file_schema() { return table_schema(section_keys); }

std::optional<FileIdentity> identity_of(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) < 0) return std::nullopt;
    return FileIdentity{status.st_dev, status.st_ino};
}

}  // namespace supd::config
