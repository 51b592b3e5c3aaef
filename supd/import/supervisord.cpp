#include "supervisord.hpp"

#include <glob.h>

#include <algorithm>

#include "daemon_section.hpp"
#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

std::vector<std::string> files_matching(const std::string& pattern) {
    glob_t found{};
    ::glob(pattern.c_str(), 0, nullptr, &found);
    std::vector<std::string> paths{found.gl_pathv, found.gl_pathv + found.gl_pathc};
    ::globfree(&found);
    return paths;
}

std::string_view why_left_out(const Section& section) {
    if (section.kind == "eventlistener")
        return "supd has no event listeners; see monitors, on_down and supctl events";
    if (section.kind == "fcgi-program") return "supd passes a listen socket as descriptor 3, not as stdin";
    if (section.kind == "inet_http_server") return "supd opens no port; supctl --host goes through ssh";
    if (section.kind == "unix_http_server" || section.kind == "supervisorctl" ||
        section.kind == "rpcinterface") {
        return "supctl finds supd's socket by itself";
    }
    return "supd has no such section";
}

class SupervisordImport {
public:
    SupervisordImport(const Source& source, TreeFileBuilder& builder) : source_(source), builder_(builder) {}

    void run() {
        Table& heading = builder_.add("");
        heading.comment("Made by supctl import from a supervisord configuration. Unlike supervisord, supd:");
        heading.comment(
            "- puts the time and the worker's name before each line of output, also in log files,");
        heading.comment(R"(  unless [daemon] has log_format = "raw";)");
        heading.comment(
            "- sets HOME, USER and LOGNAME to match user, and SUPD_NAME in place of SUPERVISOR_*.");
        if (const Result<> read = ini_.read(source_); !read) return builder_.fail(read.error());
        read_includes(heading);
        add_defaults();
        add_root();
        warn_unread_sections();
    }

private:
    void read_includes(Table& heading) {
        Section* section = ini_.find("include");
        if (section == nullptr) return;
        SectionReader reader{ini_, *section, builder_, heading};
        std::string patterns = reader.resolved_text("files").value_or("");
        std::replace_if(
            patterns.begin(), patterns.end(), [](char c) { return c == '\n' || c == '\t'; }, ' ');
        for (const std::string_view word : split(patterns, ' ')) {
            if (word.empty()) continue;
            const std::string pattern =
                (word.starts_with('/') ? "" : source_.directory + "/") + std::string{word};
            const std::vector<std::string> paths = files_matching(pattern);
            if (paths.empty()) reader.warn("files", fmt::format("no file matches {}", pattern));
            for (const std::string& path : paths) {
                const Result<Source> included = read_source(path);
                const Result<> read = included ? ini_.read(*included) : included.error();
                if (!read) builder_.fail(read.error());
                const Entry* nested = section->find("files");
                if (nested != nullptr && !nested->handled) {
                    reader.warn_left_out("files",
                                         "supervisord follows no [include] in an included file either");
                }
            }
        }
        reader.warn_unread_keys();
    }

    void add_defaults() {
        Table& defaults = builder_.add("defaults");
        defaults.set("optional", "true",
                     "a program that cannot be run does not keep the others from starting");
        defaults.set("shutdown", R"("10s")");
        defaults.set("stdin", R"("open")");
        globals_ = import_daemon_section(ini_, builder_, defaults);
        defaults.set_env(globals_.environment);
    }

    void add_root() {
        Table& root = builder_.add("supervisor", "root");
        std::vector<OrderedChild> children;
        for (Section& section : ini_.sections) {
            if (section.kind == "group") children.push_back(add_group(section));
        }
        for (Section& section : ini_.sections) {
            if ((section.kind != "program" && section.kind != "eventlistener") || section.handled) continue;
            children.push_back(import_program(ini_, section, section.name, globals_, builder_));
        }
        if (children.empty() && builder_.errors().empty()) {
            builder_.fail(source_.path,
                          "there is nothing to import: neither it nor a file that it includes has a "
                          "[program:NAME] section");
        }
        root.set("intensity", R"("infinity")", "never gives up, however often its children crash");
        set_children(root, std::move(children));
    }

    OrderedChild add_group(Section& section) {
        Table& group = builder_.add("supervisor");
        SectionReader reader{ini_, section, builder_, group};
        reader.define_env(globals_.environment);
        const std::string programs = reader.resolved_text("programs").value_or("");
        std::vector<OrderedChild> children;
        for (const std::string_view word : split(programs, ',')) {
            const std::string_view name = trim(word);
            if (Section* program = ini_.find("program", name)) {
                children.push_back(import_program(ini_, *program, section.name, globals_, builder_));
            } else if (!name.empty() && ini_.find("fcgi-program", name) == nullptr) {
                reader.refuse("programs", fmt::format("there is no [program:{}]", name));
            }
        }
        builder_.name(group, section.name + (builder_.is_taken(section.name) ? "-group" : ""),
                      section.location);
        group.set("intensity", R"("infinity")");
        set_children(group, std::move(children));
        const int64_t priority = priority_of(reader);
        reader.warn_unread_keys();
        return {priority, group.name};
    }

    static void set_children(Table& supervisor, std::vector<OrderedChild> children) {
        std::ranges::sort(children);
        std::vector<std::string> names(children.size());
        std::ranges::transform(children, names.begin(), &OrderedChild::name);
        supervisor.set("children", toml_array(names));
    }

    void warn_unread_sections() {
        for (Section& section : ini_.sections) {
            if (section.handled) continue;
            Table& table = builder_.add("");
            if (section.kind == "DEFAULT") {
                SectionReader{ini_, section, builder_, table}.warn_unread_keys();
                continue;
            }
            builder_.warn(table, section.location,
                          fmt::format("{} is left out: {}", section.title(), why_left_out(section)));
            for (const Entry& entry : section.entries) table.comment("  " + describe_entry(entry));
        }
    }

    const Source& source_;
    TreeFileBuilder& builder_;
    Ini ini_;
    GlobalSettings globals_;
};

}  // namespace

void import_supervisord(const Source& source, TreeFileBuilder& builder) {
    SupervisordImport{source, builder}.run();
}

}  // namespace supd::importer
