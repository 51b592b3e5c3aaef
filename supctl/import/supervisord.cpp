#include "supervisord.hpp"

#include <glob.h>

#include <algorithm>

#include "program.hpp"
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
    SupervisordImport(const Source& source, Draft& draft) : source_(source), draft_(draft) {}

    void run() {
        Table& heading = draft_.add("");
        heading.comment("Made by supctl import from a supervisord configuration. Unlike supervisord, supd:");
        heading.comment(
            "- puts the time and the worker's name before each line of output, also in log files,");
        heading.comment(R"(  unless [daemon] has log_format = "raw";)");
        heading.comment(
            "- sets HOME, USER and LOGNAME to match user, and SUPD_NAME in place of SUPERVISOR_*.");
        if (const Result<> read = ini_.read(source_); !read) return draft_.fail(read.error());
        read_includes(heading);
        add_defaults();
        add_root();
        leave_out_other_sections();
    }

private:
    void read_includes(Table& heading) {
        Section* section = ini_.find("include");
        if (section == nullptr) return;
        Settings settings{ini_, *section, draft_, heading};
        std::string patterns = settings.fixed_text("files").value_or("");
        std::replace_if(
            patterns.begin(), patterns.end(), [](char c) { return c == '\n' || c == '\t'; }, ' ');
        for (const std::string_view word : split(patterns, ' ')) {
            if (word.empty()) continue;
            const std::string pattern =
                (word.starts_with('/') ? "" : source_.directory + "/") + std::string{word};
            const std::vector<std::string> paths = files_matching(pattern);
            if (paths.empty()) settings.warn("files", fmt::format("no file matches {}", pattern));
            for (const std::string& path : paths) {
                const Result<Source> included = read_source(path);
                const Result<> read = included ? ini_.read(*included) : included.error();
                if (!read) draft_.fail(read.error());
                const Entry* nested = section->find("files");
                if (nested != nullptr && !nested->handled) {
                    settings.leave_out("files",
                                       "supervisord follows no [include] in an included file either");
                }
            }
        }
        settings.leave_out_the_rest();
    }

    void add_defaults() {
        Table& defaults = draft_.add("defaults");
        defaults.set("optional", "true",
                     "a program that cannot be run does not keep the others from starting");
        defaults.set("shutdown", R"("10s")");
        defaults.set("stdin", R"("open")");
        Section* section = ini_.find("supervisord");
        if (section == nullptr) return;
        Settings settings{ini_, *section, draft_, defaults};
        carry_user(settings, defaults);
        if (settings.flag("nodaemon") == true) {
            for (const char* key : {"directory", "umask"}) {
                settings.leave_out(key, "supervisord ignores it too, with nodaemon");
            }
        } else {
            settings.leave_out("nodaemon", "supd always stays in the foreground");
            carry_umask(settings, defaults);
            if (const auto directory = settings.text("directory"); directory && !directory->empty()) {
                common_.directory = path_from(settings, "directory", *directory, common_);
                defaults.set("directory", toml_string(common_.directory));
            }
        }
        common_.environment = settings.variables("environment");
        defaults.set_env(common_.environment);
        for (const char* key : {"logfile", "logfile_maxbytes", "logfile_backups", "loglevel", "silent"}) {
            settings.leave_out(key, "supd's own lines go to its stderr");
        }
        settings.leave_out("childlogdir", "output that has no file of its own goes to supd's stdout");
        settings.leave_out("minfds", "a worker that needs more descriptors takes limits = { nofile = N }");
        settings.leave_out("minprocs", "a worker that needs more processes takes limits = { nproc = N }");
        settings.leave_out_the_rest();
    }

    void add_root() {
        Table& root = draft_.add("supervisor", "root");
        std::vector<Member> members;
        for (Section& section : ini_.sections) {
            if (section.kind == "group") members.push_back(add_group(section));
        }
        for (Section& section : ini_.sections) {
            if (section.kind != "program" || section.handled) continue;
            members.push_back(import_program(ini_, section, section.name, common_, draft_));
        }
        if (members.empty() && draft_.errors().empty()) {
            draft_.fail(source_.path,
                        "there is nothing to import: neither it nor a file that it includes has a "
                        "[program:NAME] section");
        }
        root.set("intensity", R"("infinity")", "never gives up, however often its children crash");
        set_children(root, std::move(members));
    }

    Member add_group(Section& section) {
        Table& group = draft_.add("supervisor");
        Settings settings{ini_, section, draft_, group};
        settings.define_env(common_.environment);
        const std::string programs = settings.fixed_text("programs").value_or("");
        std::vector<Member> members;
        for (const std::string_view word : split(programs, ',')) {
            const std::string_view name = trim(word);
            if (Section* program = ini_.find("program", name)) {
                members.push_back(import_program(ini_, *program, section.name, common_, draft_));
            } else if (!name.empty() && ini_.find("fcgi-program", name) == nullptr) {
                settings.refuse("programs", fmt::format("there is no [program:{}]", name));
            }
        }
        draft_.name(group, section.name + (draft_.is_taken(section.name) ? "-group" : ""), section.place);
        group.set("intensity", R"("infinity")");
        set_children(group, std::move(members));
        const int64_t priority = priority_of(settings);
        settings.leave_out_the_rest();
        return {priority, group.name};
    }

    static void set_children(Table& supervisor, std::vector<Member> members) {
        std::ranges::sort(members);
        std::vector<std::string> names(members.size());
        std::ranges::transform(members, names.begin(), &Member::name);
        supervisor.set("children", toml_array(names));
    }

    void leave_out_other_sections() {
        for (Section& section : ini_.sections) {
            if (section.handled) continue;
            Table& table = draft_.add("");
            if (section.kind == "DEFAULT") {
                Settings{ini_, section, draft_, table}.leave_out_the_rest();
                continue;
            }
            draft_.warn(table, section.place,
                        fmt::format("{} is left out: {}", section.title(), why_left_out(section)));
            for (const Entry& entry : section.entries) table.comment("  " + shown(entry));
        }
    }

    const Source& source_;
    Draft& draft_;
    Ini ini_;
    Common common_;
};

}  // namespace

void import_supervisord(const Source& source, Draft& draft) { SupervisordImport{source, draft}.run(); }

}  // namespace supd::importer
