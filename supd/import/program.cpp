#include "program.hpp"

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "event_listener.hpp"
#include "program_output.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "value_syntax.hpp"

namespace supd::importer {
namespace {

constexpr int64_t default_priority = 999;
constexpr int64_t max_processes = 10'000;

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

void import_command(SectionReader& reader, Table& worker, const ProcessName& process,
                    const GlobalSettings& globals) {
    const std::optional<std::string> text = reader.text("command");
    const Result<Words> command = split_words(text.value_or(""));
    if (!command) return reader.refuse("command", command.error().message);
    if (command->words.empty() || command->words[0].empty()) {
        if (text || reader.raw_value("command").empty()) reader.refuse("command", "it is missing; add one");
        return;
    }
    const bool is_listener = reader.section().kind == "eventlistener";
    worker.set("command",
               toml_array(is_listener ? import_listener(reader, worker, process, globals, command->words)
                                      : command->words));
    for (const std::string& name : command->unquoted_references) {
        if (!name.starts_with("env:")) continue;
        const char* value = std::getenv(name.substr(4).c_str());
        const bool splits = value != nullptr && std::strpbrk(value, " \t\n'\"\\") != nullptr;
        if (!splits && std::ranges::count(command->words, reference(name)) == 0) continue;
        reader.warn("command",
                    fmt::format("${{{}}} stays within one argument, even if it is empty or has spaces; "
                                "to split it, make the command a string with ${} in it",
                                name, name.substr(4)));
    }
}

void import_restart(SectionReader& reader, Table& worker) {
    const std::string rule = reader.resolved_text("autorestart").value_or("unexpected");
    if (const std::optional<bool> always = parse_flag(rule)) {
        worker.set("restart", *always ? R"("permanent")" : R"("temporary")");
    } else if (keyword_form(rule) == "unexpected") {
        worker.set("restart", R"("transient")");
    } else {
        reader.refuse("autorestart", fmt::format(R"("{}" is not true, false or unexpected)", rule));
    }
    if (const std::optional<std::string> list = reader.resolved_text("exitcodes")) {
        std::vector<std::string> codes;
        for (const std::string_view word : split(*list, ',')) {
            const std::optional<uint8_t> code = parse_number<uint8_t>(trim(word));
            if (!code) return reader.refuse("exitcodes", fmt::format(R"("{}" is not from 0 to 255)", word));
            codes.push_back(std::to_string(*code));
        }
        worker.set("success", "[" + join(codes, ", ") + "]");
    }
    if (reader.number("startsecs", 0, INT32_MAX) > 0) {
        reader.warn_left_out("startsecs", "use ready to say when the program is up");
    }
    reader.warn_left_out("startretries",
                         "supd keeps trying, with backoff; set its supervisor's intensity to limit that");
}

void import_stop(SectionReader& reader, Table& worker) {
    if (const std::optional<std::string> name = reader.resolved_text("stopsignal")) {
        const Result<int> signal = parse_signal(*name);
        if (!signal) return reader.refuse("stopsignal", signal.error().message);
        if (*signal != SIGTERM) worker.set("stop_signal", toml_string(signal_name(*signal)));
    }
    if (const std::optional<int64_t> seconds = reader.number("stopwaitsecs", 0, INT32_MAX)) {
        worker.set("shutdown", fmt::format(R"("{}s")", *seconds));
    }
    if (reader.flag("stopasgroup") == true) worker.set("stop_scope", R"("family")");
    if (reader.flag("killasgroup") == false) {
        reader.warn_left_out("killasgroup", "supd always ends all that a worker started");
    }
}

class ProgramImport {
public:
    ProgramImport(Ini& ini, Section& section, const std::string& group, const GlobalSettings& globals,
                  TreeFileBuilder& builder)
        : ini_(ini), section_(section), group_(group), globals_(globals), builder_(builder) {}

    OrderedChild run() {
        Table& top = builder_.add("worker");
        SectionReader reader = reader_for(top);
        const int64_t priority = priority_of(reader);
        count_ = reader.number("numprocs", 0, max_processes).value_or(1);
        const int64_t first = reader.number("numprocs_start", 0, INT32_MAX).value_or(0);
        if (count_ <= 1) {
            add_worker(top, std::to_string(first));
        } else if (fits_a_pool(reader, first)) {
            add_pool(top);
        } else {
            add_numbered_workers(top, first);
        }
        if (count_ == 0) reader.warn("numprocs", "numprocs = 0 is now one worker that does not autostart");
        if (reader.flag("autostart") == false || count_ == 0) top.set("autostart", "false");
        reader.warn_unread_keys();
        return {priority, top.name};
    }

private:
    SectionReader reader_for(Table& table) {
        SectionReader reader{ini_, section_, builder_, table};
        reader.define_env(globals_.environment);
        reader.define("program_name", section_.name);
        reader.define("group_name", group_);
        reader.define("numprocs", std::to_string(count_));
        return reader;
    }

    // A pool's IDs begin at 1, and are not padded.
    bool fits_a_pool(SectionReader& reader, int64_t first) const {
        if (contains(reader.raw_value("command"), "SUPERVISOR_PROCESS_NAME")) return false;
        for (const char* key : {"command", "environment", "directory", "stdout_logfile", "stderr_logfile"}) {
            bool numbered = false;
            const auto expanded =
                expand(reader.raw_value(key), [&](const std::string& name) -> Result<std::string> {
                    if (name != "process_num") return name;
                    numbered = true;
                    return reference("instance:id");
                });
            if (!expanded || (numbered && first != 1)) return false;
        }
        return true;
    }

    void add_pool(Table& pool) {
        Table& worker = builder_.add("worker");
        add_worker(worker, reference("instance:id"));
        pool.kind = "supervisor";
        builder_.name(pool, worker.name + "-pool", section_.location);
        pool.set("strategy", R"("simple_one_for_one")");
        pool.set("instances", std::to_string(count_));
        pool.set("intensity", R"("infinity")");
        pool.set("children", toml_array({worker.name}));
    }

    void add_numbered_workers(Table& supervisor, int64_t first) {
        std::vector<std::string> names;
        for (int64_t number = first; number < first + count_; ++number) {
            Table& worker = builder_.add("worker");
            add_worker(worker, std::to_string(number));
            names.push_back(worker.name);
        }
        supervisor.kind = "supervisor";
        builder_.name(supervisor, section_.name, section_.location);
        supervisor.comment("Not a pool, whose instances would be numbered 1, 2, 3 and so on.");
        supervisor.set("parallel", "true");
        supervisor.set("intensity", R"("infinity")");
        supervisor.set("children", toml_array(names));
    }

    std::string name_for(SectionReader& reader, const std::string& number) const {
        if (!has_reference(number)) {
            const bool lacks_number =
                count_ > 1 && !contains(reader.raw_value("process_name"), "%(process_num)");
            return reader.resolved_text("process_name").value_or(section_.name) +
                   (lacks_number ? "-" + number : "");
        }
        reader.warn_left_out("process_name",
                             fmt::format("the instances are named {0}@1, {0}@2 and so on", section_.name));
        return section_.name;
    }

    void add_worker(Table& worker, const std::string& number) {
        SectionReader reader = reader_for(worker);
        reader.define("process_num", number);
        const std::string name = name_for(reader, number);
        builder_.name(worker, name, section_.location);
        Variables environment = reader.variables("environment");
        reader.define_env(environment);

        import_command(reader, worker, {group_, name}, globals_);
        if (const auto directory = reader.text("directory"); directory && !directory->empty()) {
            worker.set("directory", toml_string(path_from(reader, "directory", *directory, globals_)));
        }
        import_user(reader, worker);
        import_umask(reader, worker);
        for (const auto& own :
             Variables{{"SUPERVISOR_PROCESS_NAME", name}, {"SUPERVISOR_GROUP_NAME", group_}}) {
            const bool is_set = std::ranges::count(environment, own.first, &Variables::value_type::first) > 0;
            if (!is_set && contains(reader.raw_value("command"), own.first)) environment.push_back(own);
        }
        worker.set_env(environment);
        import_restart(reader, worker);
        import_stop(reader, worker);
        import_output(reader, worker, globals_);
        reader.warn_left_out("serverurl", "a worker finds supd through SUPD_SOCKET");
    }

    Ini& ini_;
    Section& section_;
    const std::string& group_;
    const GlobalSettings& globals_;
    TreeFileBuilder& builder_;
    int64_t count_ = 1;
};

}  // namespace

int64_t priority_of(SectionReader& reader) {
    return reader.number("priority", INT32_MIN, INT32_MAX).value_or(default_priority);
}

void import_user(SectionReader& reader, Table& table) {
    if (const auto user = reader.text("user"); user && !user->empty()) table.set("user", toml_string(*user));
}

void import_umask(SectionReader& reader, Table& table) {
    if (const auto mask = reader.number("umask", 0, 0777, 8))
        table.set("umask", fmt::format(R"("{:03o}")", *mask));
}

std::string path_from(SectionReader& reader, std::string_view key, const std::string& path,
                      const GlobalSettings& globals) {
    if (path.starts_with('/') || path.starts_with(reference_mark)) return path;
    if (!globals.directory.empty()) return globals.directory + "/" + path;
    reader.warn(
        key, fmt::format("{} = {} now starts from the tree file's directory, not from the current one", key,
                         reader.raw_value(key)));
    return path;
}

OrderedChild import_program(Ini& ini, Section& section, const std::string& group,
                            const GlobalSettings& globals, TreeFileBuilder& builder) {
    return ProgramImport{ini, section, group, globals, builder}.run();
}

}  // namespace supd::importer
