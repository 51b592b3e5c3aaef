#include "procfile.hpp"

#include <algorithm>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

constexpr int first_port = 5000;
constexpr int port_step = 100;

struct ProcessType {
    std::string name;
    std::string command;
    std::string location;
    std::vector<std::string> comments;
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

bool sets_port(std::string_view env_file) {
    return std::ranges::any_of(split(env_file, '\n'), [](std::string_view line) {
        line = trim(line.substr(0, line.find('=')));
        return line == "PORT" || line == "export PORT" || line == "\uFEFFPORT";
    });
}

bool wants_port(const ProcessType& type) {
    return type.command.find("$PORT") != std::string::npos ||
           type.command.find("${PORT") != std::string::npos;
}

// The process type that gets the user's own PORT. The others get fixed ports.
const ProcessType* main_server(const std::vector<ProcessType>& types) {
    auto found = std::ranges::find(types, "web", &ProcessType::name);
    if (found == types.end()) found = std::ranges::find_if(types, wants_port);
    return found == types.end() ? nullptr : &*found;
}

}  // namespace

void import_procfile(const Source& source, TreeFileBuilder& builder) {
    Table& heading = builder.add("");
    heading.comment("Made by supctl import from a Procfile. A process that ends is started again.");
    std::vector<ProcessType> types = read_process_types(source, builder, heading);
    if (types.empty()) {
        return builder.fail(source.path,
                            R"(there is nothing to import: a Procfile has "NAME: COMMAND" lines, )"
                            "and a supervisord.conf begins with a [section]");
    }
    std::stable_partition(types.begin(), types.end(),
                          [](const auto& type) { return type.name == "release"; });

    Table& defaults = builder.add("defaults");
    defaults.set("directory", toml_string(source.directory));
    const std::string env_path = source.directory + "/.env";
    const Result<std::string> env_file = read_file(env_path, bounds::env_file_bytes);
    if (env_file || env_file.error().code != ENOENT) defaults.set("env_file", toml_string(env_path));

    const ProcessType* server = main_server(types);
    int port = first_port;
    for (const ProcessType& type : types) {
        Table& worker = builder.add("worker");
        for (const std::string& comment : type.comments) worker.comment(comment);
        builder.name(worker, type.name, type.location);
        worker.set("command", toml_string(type.command));
        if (type.name == "release")
            worker.set("ready", R"("exit")", "runs to its end before the others start");
        if (&type != server) {
            if (wants_port(type)) worker.set_env({{"PORT", std::to_string(port += port_step)}});
        } else if (!env_file || !sets_port(*env_file)) {
            worker.set_env({{"PORT", reference(fmt::format("env:PORT:-{}", first_port))}});
        }
    }
}

}  // namespace supd::importer
