#include "groups.hpp"

#include <algorithm>
#include <set>

#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

constexpr int64_t default_priority = 999;
constexpr int64_t listener_priority = -1;
constexpr int64_t max_processes = 10'000;

int64_t priority_of(SectionReader& reader, int64_t otherwise = default_priority) {
    return reader.clamped("priority", INT64_MIN, INT64_MAX).value_or(otherwise);
}

void check_name(SectionReader& reader, std::string_view key, std::string_view name) {
    if (name.find_first_of(" :/") == std::string_view::npos) return;
    reader.refuse_if_run(key, fmt::format(R"("{}" has a space, a ":" or a "/"; choose another name)", name));
}

SectionReader program_reader(SectionReader reader, const Process& process, const GlobalSettings& globals) {
    reader.define_env(globals.environment);
    reader.define("program_name", process.section->name);
    reader.define("group_name", process.name.group);
    return reader;
}

// Of several processes with one name, supervisord runs only the last.
void drop_replaced(std::vector<Process>& processes) {
    std::map<std::string, size_t> places;
    std::vector<Process> kept;
    for (Process& process : processes) {
        const size_t place = places.try_emplace(process.name.name, kept.size()).first->second;
        (place == kept.size() ? kept.emplace_back() : kept[place]) = std::move(process);
    }
    processes = std::move(kept);
}

class GroupReader {
public:
    GroupReader(Ini& ini, const GlobalSettings& globals, TreeFileBuilder& builder, Table& heading)
        : ini_(ini), globals_(globals), builder_(builder), heading_(heading) {}

    std::vector<Group> run() {
        for (const std::string_view kind : {"group", "program", "eventlistener"}) {
            for (Section& section : ini_.sections) {
                if (section.kind == kind && !section.name.empty() && !members_.contains(&section))
                    add_group(section);
            }
        }
        std::ranges::stable_sort(groups_, {},
                                 [](const Group& group) { return std::tie(group.priority, group.name); });
        std::set<std::string> names;
        std::vector<Group> kept;
        for (Group& group : groups_) {
            if (names.insert(group.name).second) {
                kept.push_back(std::move(group));
            } else {
                builder_.warn(
                    heading_, group.location,
                    fmt::format("this section does not run, as another group is named {}", group.name));
            }
        }
        return kept;
    }

private:
    void add_group(Section& section) {
        SectionReader reader{ini_, section, builder_, heading_};
        reader.define_env(globals_.environment);
        check_name(reader, "the name", section.name);
        Group group{section.name, section.location};
        if (section.kind == "group") {
            add_members(reader, group);
        } else {
            add_processes(section, group);
        }
        group.priority =
            priority_of(reader, section.kind == "eventlistener" ? listener_priority : default_priority);
        drop_replaced(group.processes);
        std::ranges::stable_sort(group.processes, {}, &Process::priority);
        groups_.push_back(std::move(group));
    }

    void add_members(SectionReader& reader, Group& group) {
        const std::string programs = reader.resolved_text("programs").value_or("");
        for (const std::string_view word : split(programs, ',')) {
            const std::string_view name = trim(word);
            if (name.empty() || ini_.find("fcgi-program", name) != nullptr) continue;
            if (Section* program = ini_.find("program", name)) {
                members_.insert(program);
                add_processes(*program, group);
            } else {
                reader.refuse("programs", fmt::format("there is no [program:{}]", name));
            }
        }
    }

    void add_processes(Section& section, Group& group) {
        Process process{&section, {group.name}};
        SectionReader reader = program_reader({ini_, section, builder_, heading_}, process, globals_);
        process.priority = priority_of(reader);
        process.numprocs = reader.number("numprocs", INT32_MIN, max_processes).value_or(1);
        const int64_t first = reader.number("numprocs_start", INT32_MIN, INT32_MAX).value_or(0);
        if (section.kind == "program" && members_.contains(&section))
            check_name(reader, "the name", section.name);
        check_name(reader, "process_name", reader.raw_value("process_name"));
        const bool lacks_number =
            process.numprocs > 1 &&
            reader.raw_value("process_name").find("%(process_num)") == std::string_view::npos;
        if (lacks_number) {
            reader.refuse_if_run("process_name",
                                 "with numprocs above 1 it needs the number; write "
                                 "process_name = %(program_name)s_%(process_num)02d");
        }
        const auto earlier = static_cast<ptrdiff_t>(group.processes.size());
        for (process.number = first; process.number < first + process.numprocs; ++process.number) {
            ProcessReaders readers{ini_, process, globals_, builder_, heading_};
            process.name.name = readers.own.resolved_text("process_name").value_or(section.name);
            if (lacks_number) process.name.name += fmt::format("-{}", process.number);
            group.processes.push_back(process);
        }
        std::stable_sort(group.processes.begin() + earlier, group.processes.end(),
                         [](const Process& a, const Process& b) { return a.name.name < b.name.name; });
    }

    Ini& ini_;
    const GlobalSettings& globals_;
    TreeFileBuilder& builder_;
    Table& heading_;
    std::set<const Section*> members_;  // the programs that a [group] lists
    std::vector<Group> groups_;
};

}  // namespace

ProcessReaders::ProcessReaders(Ini& ini, const Process& process, const GlobalSettings& globals,
                               TreeFileBuilder& builder, Table& table)
    : shared(program_reader({ini, *process.section, builder, table}, process, globals)), own(shared) {
    own.define("process_num", std::to_string(process.number));
    own.define("numprocs", std::to_string(process.numprocs));
    environment = own.variables("environment");
    own.define_env(environment);
}

std::vector<Group> read_groups(Ini& ini, const GlobalSettings& globals, TreeFileBuilder& builder,
                               Table& heading) {
    return GroupReader{ini, globals, builder, heading}.run();
}

}  // namespace supd::importer
