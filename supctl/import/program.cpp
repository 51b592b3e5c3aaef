#include "program.hpp"

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "program_output.hpp"
#include "python_text.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

constexpr int64_t usual_priority = 999;
constexpr int64_t most_processes = 10'000;

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

void carry_command(Settings& settings, Table& worker) {
    const std::optional<std::string> text = settings.text("command");
    const Result<Words> command = split_words(text.value_or(""));
    if (!command) return settings.refuse("command", command.error().message);
    if (command->words.empty() || command->words[0].empty()) {
        if (text || settings.written("command").empty()) settings.refuse("command", "it is missing; add one");
        return;
    }
    worker.set("command", toml_array(command->words));
    for (const std::string& name : command->unquoted_references) {
        if (!name.starts_with("env:")) continue;
        const char* value = std::getenv(name.substr(4).c_str());
        const bool splits = value != nullptr && std::strpbrk(value, " \t\n'\"\\") != nullptr;
        if (!splits && std::ranges::count(command->words, reference(name)) == 0) continue;
        settings.warn("command",
                      fmt::format("${{{}}} stays within one argument, even if it is empty or has spaces; "
                                  "to split it, make the command a string with ${} in it",
                                  name, name.substr(4)));
    }
}

void carry_restart(Settings& settings, Table& worker) {
    const std::string rule = settings.fixed_text("autorestart").value_or("unexpected");
    if (const std::optional<bool> always = parse_flag(rule)) {
        worker.set("restart", *always ? R"("permanent")" : R"("temporary")");
    } else if (keyword_form(rule) == "unexpected") {
        worker.set("restart", R"("transient")");
    } else {
        settings.refuse("autorestart", fmt::format(R"("{}" is not true, false or unexpected)", rule));
    }
    if (const std::optional<std::string> list = settings.fixed_text("exitcodes")) {
        std::vector<std::string> codes;
        for (const std::string_view word : split(*list, ',')) {
            const std::optional<uint8_t> code = parse_number<uint8_t>(trim(word));
            if (!code) return settings.refuse("exitcodes", fmt::format(R"("{}" is not from 0 to 255)", word));
            codes.push_back(std::to_string(*code));
        }
        worker.set("success", "[" + join(codes, ", ") + "]");
    }
    if (settings.number("startsecs", 0, INT32_MAX) > 0) {
        settings.leave_out("startsecs", "use ready to say when the program is up");
    }
    settings.leave_out("startretries",
                       "supd keeps trying, with backoff; set its supervisor's intensity to limit that");
}

void carry_stop(Settings& settings, Table& worker) {
    if (const std::optional<std::string> name = settings.fixed_text("stopsignal")) {
        const Result<int> signal = parse_signal(*name);
        if (!signal) return settings.refuse("stopsignal", signal.error().message);
        if (*signal != SIGTERM) worker.set("stop_signal", toml_string(signal_name(*signal)));
    }
    if (const std::optional<int64_t> seconds = settings.number("stopwaitsecs", 0, INT32_MAX)) {
        worker.set("shutdown", fmt::format(R"("{}s")", *seconds));
    }
    if (settings.flag("stopasgroup") == true) {
        settings.leave_out("stopasgroup",
                           "the main process gets the stop signal, and the others TERM once it is gone");
    }
    if (settings.flag("killasgroup") == false) {
        settings.leave_out("killasgroup", "supd always ends all that a worker started");
    }
}

class ProgramImport {
public:
    ProgramImport(Ini& ini, Section& section, const std::string& group, const Common& common, Draft& draft)
        : ini_(ini), section_(section), group_(group), common_(common), draft_(draft) {}

    Member run() {
        Table& top = draft_.add("worker");
        Settings settings = settings_for(top);
        const int64_t priority = priority_of(settings);
        count_ = settings.number("numprocs", 0, most_processes).value_or(1);
        const int64_t first = settings.number("numprocs_start", 0, INT32_MAX).value_or(0);
        if (count_ <= 1) {
            add_worker(top, std::to_string(first));
        } else if (fits_a_pool(settings, first)) {
            add_pool(top);
        } else {
            add_numbered_workers(top, first);
        }
        if (count_ == 0) settings.warn("numprocs", "numprocs = 0 is now one worker that does not autostart");
        if (settings.flag("autostart") == false || count_ == 0) top.set("autostart", "false");
        settings.leave_out_the_rest();
        return {priority, top.name};
    }

private:
    Settings settings_for(Table& table) {
        Settings settings{ini_, section_, draft_, table};
        settings.define_env(common_.environment);
        settings.define("program_name", section_.name);
        settings.define("group_name", group_);
        settings.define("numprocs", std::to_string(count_));
        return settings;
    }

    // A pool's IDs begin at 1, and are not padded.
    bool fits_a_pool(Settings& settings, int64_t first) const {
        if (holds(settings.written("command"), "SUPERVISOR_PROCESS_NAME")) return false;
        for (const char* key : {"command", "environment", "directory", "stdout_logfile", "stderr_logfile"}) {
            bool numbered = false;
            const auto expanded =
                expand(settings.written(key), [&](const std::string& name) -> Result<std::string> {
                    if (name != "process_num") return name;
                    numbered = true;
                    return reference("instance:id");
                });
            if (!expanded || (numbered && first != 1)) return false;
        }
        return true;
    }

    void add_pool(Table& pool) {
        Table& worker = draft_.add("worker");
        add_worker(worker, reference("instance:id"));
        pool.kind = "supervisor";
        draft_.name(pool, worker.name + "-pool", section_.place);
        pool.set("strategy", R"("simple_one_for_one")");
        pool.set("instances", std::to_string(count_));
        pool.set("intensity", R"("infinity")");
        pool.set("children", toml_array({worker.name}));
    }

    void add_numbered_workers(Table& supervisor, int64_t first) {
        std::vector<std::string> names;
        for (int64_t number = first; number < first + count_; ++number) {
            Table& worker = draft_.add("worker");
            add_worker(worker, std::to_string(number));
            names.push_back(worker.name);
        }
        supervisor.kind = "supervisor";
        draft_.name(supervisor, section_.name, section_.place);
        supervisor.comment("Not a pool, whose instances would be numbered 1, 2, 3 and so on.");
        supervisor.set("parallel", "true");
        supervisor.set("intensity", R"("infinity")");
        supervisor.set("children", toml_array(names));
    }

    std::string name_for(Settings& settings, const std::string& number) const {
        if (!has_reference(number)) {
            const bool lacks_number =
                count_ > 1 && !holds(settings.written("process_name"), "%(process_num)");
            return settings.fixed_text("process_name").value_or(section_.name) +
                   (lacks_number ? "-" + number : "");
        }
        settings.leave_out("process_name",
                           fmt::format("the instances are named {0}@1, {0}@2 and so on", section_.name));
        return section_.name;
    }

    void add_worker(Table& worker, const std::string& number) {
        Settings settings = settings_for(worker);
        settings.define("process_num", number);
        const std::string name = name_for(settings, number);
        draft_.name(worker, name, section_.place);
        Variables environment = settings.variables("environment");
        settings.define_env(environment);

        carry_command(settings, worker);
        if (const auto directory = settings.text("directory"); directory && !directory->empty()) {
            worker.set("directory", toml_string(path_from(settings, "directory", *directory, common_)));
        }
        carry_user(settings, worker);
        carry_umask(settings, worker);
        for (const auto& own :
             Variables{{"SUPERVISOR_PROCESS_NAME", name}, {"SUPERVISOR_GROUP_NAME", group_}}) {
            const bool is_set = std::ranges::count(environment, own.first, &Variables::value_type::first) > 0;
            if (!is_set && holds(settings.written("command"), own.first)) environment.push_back(own);
        }
        worker.set_env(environment);
        carry_restart(settings, worker);
        carry_stop(settings, worker);
        carry_output(settings, worker, common_);
        settings.leave_out("serverurl", "a worker finds supd through SUPD_SOCKET");
    }

    Ini& ini_;
    Section& section_;
    const std::string& group_;
    const Common& common_;
    Draft& draft_;
    int64_t count_ = 1;
};

}  // namespace

int64_t priority_of(Settings& settings) {
    return settings.number("priority", INT32_MIN, INT32_MAX).value_or(usual_priority);
}

void carry_user(Settings& settings, Table& table) {
    if (const auto user = settings.text("user"); user && !user->empty())
        table.set("user", toml_string(*user));
}

void carry_umask(Settings& settings, Table& table) {
    if (const auto mask = settings.number("umask", 0, 0777, 8))
        table.set("umask", fmt::format(R"("{:03o}")", *mask));
}

std::string path_from(Settings& settings, std::string_view key, const std::string& path,
                      const Common& common) {
    if (path.starts_with('/') || path.starts_with(reference_mark)) return path;
    if (!common.directory.empty()) return common.directory + "/" + path;
    settings.warn(key, fmt::format("{} = {} now starts from the tree file's folder, not from the current one",
                                   key, settings.written(key)));
    return path;
}

Member import_program(Ini& ini, Section& section, const std::string& group, const Common& common,
                      Draft& draft) {
    return ProgramImport{ini, section, group, common, draft}.run();
}

}  // namespace supd::importer
