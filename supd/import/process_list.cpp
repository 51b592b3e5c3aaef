#include "supd/import/process_list.hpp"

#include "daemon_section.hpp"
#include "groups.hpp"
#include "includes.hpp"
#include "supervisord.hpp"

namespace supd::importer {

Result<std::vector<ListedProcess>> list_processes(const std::string& file) {
    const Result<Source> source = read_source(file);
    if (!source) return source.error();
    if (!looks_like_supervisord(source->text)) return failure("{} is not a supervisord.conf", file);
    Ini ini;
    if (const Result<> read = ini.read(*source); !read) return read.error();
    // Mistakes are passed over, as the caller may only lack a variable that supd has.
    TreeFileBuilder builder{{.to_run = true}};
    Table& unused = builder.add("");
    read_includes(ini, *source, builder, unused);
    const GlobalSettings globals = import_daemon_section(ini, builder, unused);
    std::vector<ListedProcess> listed;
    for (const Group& group : read_groups(ini, globals, builder, unused)) {
        for (const Process& process : group.processes) {
            ProcessReaders readers{ini, process, globals, builder, unused};
            listed.push_back({process.name, group.priority, process.priority,
                              readers.shared.flag("autostart").value_or(true)});
        }
    }
    return listed;
}

}  // namespace supd::importer
