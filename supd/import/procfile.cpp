#include "procfile.hpp"

#include <algorithm>
#include <filesystem>

#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

constexpr size_t port_step = 100;

struct ProcessType {
    std::string name;
    std::string command;
    std::string location;
    std::vector<std::string> comments;
    size_t port_offset = 0;
};

bool is_process_name(std::string_view name) {
    const auto is_allowed = [](unsigned char byte) {
        return std::isalnum(byte) != 0 || byte == '_' || byte == '-' || byte == '.';
    };
    return !name.empty() && std::ranges::all_of(name, is_allowed);
}

std::vector<ProcessType> read_process_types(const Source& source, TreeFileBuilder& builder, Table& heading) {
    std::vector<ProcessType> types;
    std::vector<std::string> comments;
    const std::vector<std::string_view> lines = split(source.text, '\n');
    for (size_t index = 0; index < lines.size(); ++index) {
        const std::string location = source.location(index + 1);
        std::string line{trim(lines[index])};
        if (line.starts_with('#')) comments.emplace_back(trim(line.substr(1)));
        if (line.empty() || line.starts_with('#')) continue;
        while (line.ends_with('\\') && index + 1 < lines.size()) (line += '\n') += trim(lines[++index]);

        const size_t colon = std::min(line.find(':'), line.size());
        const std::string name{trim(line.substr(0, colon))};
        const std::string command{trim(line.substr(std::min(colon + 1, line.size())))};
        if (!is_process_name(name) || command.empty() || command.starts_with('#')) {
            builder.warn(heading, location,
                         fmt::format(R"(left out, as it is not "NAME: COMMAND": {})", line));
            continue;
        }
        if (const auto old = std::ranges::find(types, name, &ProcessType::name); old != types.end()) {
            builder.warn(
                heading, old->location,
                fmt::format("left out, as a later line has the same name: {}: {}", name, old->command));
            types.erase(old);
        }
        types.push_back({name, command, location, std::exchange(comments, {})});
    }
    for (const std::string& comment : comments) heading.comment(comment);
    return types;
}

// A relative path lets a copy of the project run its own code.
std::string as_seen_from(const std::string& tree_directory, const std::filesystem::path& path) {
    const std::filesystem::path relative =
        path.lexically_relative(std::filesystem::path{tree_directory}.lexically_normal());
    return relative.empty() || *relative.begin() == ".." ? path : relative;
}

void add_shared_keys(const Source& source, const Options& options, bool has_release,
                     TreeFileBuilder& builder) {
    const std::filesystem::path directory = source.directory;
    const std::string env_file =
        fmt::format("[{{ path = {}, optional = true }}]",
                    toml_string(as_seen_from(options.tree_directory, directory / ".env")));
    builder.add("daemon").set("env_file", env_file, "for -- COMMAND, and for a reload to see changes");
    Table& defaults = builder.add("defaults");
    defaults.set("directory", toml_string(as_seen_from(options.tree_directory, directory)));
    defaults.set("env_file", env_file, "here it overrides supd's environment");
    // Under foreman a process shares the terminal, and a watcher such as esbuild exits at the end of its
    // input. With --dev it has a terminal of its own, and may be a task that is done once it exits 0.
    options.dev ? defaults.set("restart", R"("transient")") : defaults.set("stdin", R"("open")");
    if (!has_release) builder.add("supervisor", "root").set("parallel", "true");
}

}  // namespace

bool looks_like_procfile(std::string_view path, std::string_view first_statement, std::string_view text) {
    const size_t colon = first_statement.find(':');
    if (colon != std::string_view::npos && is_process_name(trim(first_statement.substr(0, colon))))
        return true;
    const bool has_table = first_statement.starts_with('[') || text.find("\n[") != std::string_view::npos;
    return !has_table && path.substr(path.rfind('/') + 1).starts_with("Procfile");
}

void import_procfile(const Source& source, const Options& options, TreeFileBuilder& builder) {
    Table& heading = builder.add("");
    heading.comment("Made by supctl import from a Procfile. A process that ends is started again.");
    std::vector<ProcessType> types = read_process_types(source, builder, heading);
    if (types.empty()) {
        return builder.fail(source.path,
                            R"(there is nothing to import: a Procfile has "NAME: COMMAND" lines, )"
                            "and a supervisord.conf begins with a [section]");
    }
    for (size_t index = 0; index < types.size(); ++index) types[index].port_offset = index * port_step;
    std::stable_partition(types.begin(), types.end(),
                          [](const auto& type) { return type.name == "release"; });
    add_shared_keys(source, options, types.front().name == "release", builder);

    for (const ProcessType& type : types) {
        Table& worker = builder.add("worker");
        for (const std::string& comment : type.comments) worker.comment(comment);
        builder.name(worker, type.name, type.location);
        worker.set("command", toml_string(type.command));
        if (type.name == "release")
            worker.set("ready", R"("exit")", "runs to its end before the others start");
        worker.set("port_offset", std::to_string(type.port_offset),
                   &type == &types.front() ? "is added to PORT, which is 5000 unless it is set" : "");
        worker.set_env({{"PS", type.name + ".1"}});
    }
}

}  // namespace supd::importer
