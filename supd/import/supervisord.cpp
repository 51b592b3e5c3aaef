#include "supervisord.hpp"

#include <algorithm>

#include "daemon_section.hpp"
#include "groups.hpp"
#include "includes.hpp"
#include "supd/base/text.hpp"
#include "worker_keys.hpp"

namespace supd::importer {
namespace {

// supervisord restarts a program at the next turn of its loop, which comes about once a second.
void set_restart_rules(Table& supervisor) {
    supervisor.set("intensity", R"("infinity")");
    supervisor.set("backoff", R"({ min = "1s", max = "1s" })");
}

// Empty if supd does the section's work, or supervisord ignores it too. The usual [rpcinterface:supervisor]
// is there for supervisorctl.
std::string_view feature_left_out(const Section& section) {
    if (section.kind == "fcgi-program") return "FastCGI";
    if (section.kind == "inet_http_server") return "XML-RPC and the web page";
    if (section.kind == "rpcinterface" && section.name != "supervisor") return "an XML-RPC extension";
    return {};
}

class SupervisordImport {
public:
    SupervisordImport(const Source& source, TreeFileBuilder& builder)
        : source_(source), builder_(builder), heading_(builder.add("")) {}

    void run() {
        heading_.comment("Made by supctl import from a supervisord configuration.");
        if (const Result<> read = ini_.read(source_); !read) return builder_.fail(read.error());
        read_includes(ini_, source_, builder_, heading_);
        if (builder_.options().as_supervisord && ini_.find("supervisord") == nullptr)
            return builder_.fail(
                source_.path, ".ini file does not include supervisord section; add the line [supervisord]");
        warn_of_left_out_sections();
        Table& defaults = add_defaults();
        const std::vector<Group> groups = read_groups(ini_, globals_, builder_, heading_);
        const bool may_be_empty = builder_.options().to_run && ini_.find("supervisord") != nullptr;
        if (groups.empty() && !may_be_empty && builder_.errors().empty()) {
            builder_.fail(source_.path,
                          "there is nothing to import: neither it nor a file that it includes has a "
                          "[program:NAME] section");
        }
        add_tree(groups);
        builder_.move_common_keys(defaults);
    }

private:
    void warn_of_left_out_sections() {
        std::vector<std::string> parts;
        std::string location;
        for (const Section& section : ini_.sections) {
            const std::string_view feature = feature_left_out(section);
            if (feature.empty()) continue;
            if (parts.empty()) location = section.location;
            parts.push_back(fmt::format("{} ({})", section.title(), feature));
        }
        if (!parts.empty()) builder_.warn(heading_, location, "supd leaves out " + list_in_words(parts));
    }

    Table& add_defaults() {
        Table& defaults = builder_.add("defaults");
        defaults.set("stdin", R"("open")");
        defaults.set("user_env", "false");
        globals_ = import_daemon_section(ini_, builder_, defaults);
        globals_.logs = import_log_settings(ini_, builder_);
        defaults.set_env({{"SUPERVISOR_ENABLED", "1"}});
        if (!globals_.server_url.empty()) defaults.set_env({{"SUPERVISOR_SERVER_URL", globals_.server_url}});
        defaults.set_env(globals_.environment);
        return defaults;
    }

    void add_tree(const std::vector<Group>& groups) {
        std::vector<std::string> children;
        for (const Group& group : groups) {
            children.push_back(encode_name(group.name));
            if (!group.is_one_worker()) ++uses_of_name_[group.name];
            for (const Process& process : group.processes) ++uses_of_name_[process.name.name];
        }
        Table& root = builder_.add("supervisor", "root");
        root.set("children", toml_array(children));
        root.set("parallel", R"("start")");
        set_restart_rules(root);
        for (const Group& group : groups) {
            group.is_one_worker() ? add_worker(group.processes[0], encode_name(group.name))
                                  : add_supervisor(group);
        }
    }

    void add_supervisor(const Group& group) {
        Table& supervisor = builder_.add("supervisor", encode_name(group.name));
        supervisor.location = group.location;
        std::vector<std::string> children;
        for (const Process& process : group.processes) {
            children.push_back(worker_name(process.name, uses_of_name_[process.name.name] == 1));
            add_worker(process, children.back());
        }
        supervisor.set("children", toml_array(children));
        supervisor.set("parallel", "true");
        set_restart_rules(supervisor);
    }

    void add_worker(const Process& process, const std::string& name) {
        Table& worker = builder_.add("worker", name);
        worker.location = process.section->location;
        import_process(ini_, process, globals_, builder_, worker);
    }

    const Source& source_;
    TreeFileBuilder& builder_;
    Table& heading_;
    Ini ini_;
    GlobalSettings globals_;
    std::map<std::string, size_t> uses_of_name_;
};

}  // namespace

bool looks_like_supervisord(std::string_view text) {
    if (text.starts_with("\uFEFF")) text.remove_prefix(3);
    constexpr std::string_view titles[] = {"[supervisord]", "[program:", "[eventlistener:", "[include]"};
    return std::ranges::any_of(split(text, '\n'), [&](std::string_view line) {
        return std::ranges::any_of(titles,
                                   [&](std::string_view title) { return trim(line).starts_with(title); });
    });
}

void import_supervisord(const Source& source, TreeFileBuilder& builder) {
    SupervisordImport{source, builder}.run();
}

}  // namespace supd::importer
