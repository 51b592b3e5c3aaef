#include "supd/logs/pretty.hpp"

#include "supd/base/text.hpp"
#include "supd/logs/format.hpp"

namespace supd::logs {
namespace {

void collect_worker_names(const spec::Child& child, std::vector<std::string>& names) {
    constexpr uint32_t most_instances = 100;
    if (child.worker) {
        names.push_back(child.is_supervisor_process() ? child.name + "/supd" : child.name);
    } else if (child.is_pool()) {
        const uint32_t count = std::clamp<uint32_t>(child.supervisor->instances, 1, most_instances);
        for (uint32_t id = 1; id <= count; ++id)
            names.push_back(fmt::format("{}@{}", child.supervisor->children.front()->name, id));
    } else {
        for (const spec::ChildPtr& each : child.supervisor->children) collect_worker_names(*each, names);
    }
}

// Removes "TIME PROCESS/NAME " from a line of a supervisor process, and returns "PROCESS/NAME". A line in
// another form, such as an error at its start, stays whole.
std::string take_inner_name(std::string_view& line, std::string_view process) {
    const size_t time_end = line.find(' ');
    const size_t name_end = line.find(' ', time_end + 1);
    if (name_end == std::string_view::npos) return std::string{process};
    const std::string_view name = line.substr(time_end + 1, name_end - time_end - 1);
    if (!line.substr(0, time_end).ends_with('Z') || !name.starts_with(fmt::format("{}/", process)))
        return std::string{process};
    line.remove_prefix(name_end + 1);
    return displayed(name);
}

std::string_view colour_of(Level level) {
    switch (level) {
    case Level::error: return "\033[31m";
    case Level::warning: return "\033[33m";
    case Level::info: break;
    }
    return "\033[2m";
}

}  // namespace

void PrettyFormatter::expect_names(const spec::Child& root) {
    std::vector<std::string> names;
    collect_worker_names(root, names);
    heads_.set_names(names);
}

void PrettyFormatter::append(std::string& out, Sink& sink, const WorkerLines& lines) {
    const bool has_colour = sink.has_colour();
    std::string head = lines.is_from_child_supd ? "" : heads_.head(lines.time, lines.name, has_colour);
    for (std::string_view rest = lines.text; !rest.empty();) {
        const bool is_unfinished = rest.find('\n') == std::string_view::npos;
        std::string_view message = take_line(rest);
        if (lines.is_from_child_supd)
            head = heads_.head(lines.time, take_inner_name(message, lines.name), has_colour);
        if (LinePrinter* terminal = sink.terminal()) {
            terminal->append(out, {lines.name, head, message, is_unfinished, !has_colour});
        } else {
            out.append(head).append(displayed(message)).push_back('\n');
        }
    }
}

void PrettyFormatter::append_own(std::string& out, Sink& sink, WallTime time, std::string_view message,
                                 const Topic& topic) {
    const bool has_colour = sink.has_colour();
    out += heads_.head(time, "supd", has_colour);
    out += has_colour ? fmt::format("{}{}\033[0m\n", colour_of(topic.level), message)
                      : fmt::format("{}\n", message);
}

}  // namespace supd::logs
