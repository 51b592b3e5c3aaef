#include "commands.hpp"

#include <algorithm>
#include <cctype>
#include <span>

#include "supd/base/text.hpp"

namespace supctl::supervisorctl {
namespace {

Result<> run_help(Session& session, const Words& words);

Result<> run_quit(Session&, const Words&) {
    Session::say("");
    return {};
}

Result<> run_fg(Session&, const Words&) {
    return failure(
        "supd has no fg; use `tail -f NAME`, or `supctl attach NAME` for a worker with tty = true");
}

Result<> run_open(Session&, const Words&) {
    return failure(
        "supd has no open; run `supervisorctl -s URL`, or `supctl --host HOST` for another machine");
}

enum class Arguments : bool { none, any };

// Where no supd is running, some commands say so in a line of their own. The others fail as on any error.
enum class Absence : bool { unexpected, explained };

struct Command {
    std::string_view name;
    Result<> (*run)(Session&, const Words&);
    Arguments arguments;
    Absence absence;
    std::string_view help;
};

// In alphabetical order.
constexpr Command commands[] = {
    {"add", run_add, Arguments::any, Absence::unexpected,
     "add <name> [...]\tActivates any updates in config for process/group"},
    {"avail", run_avail, Arguments::none, Absence::unexpected, "avail\t\t\tDisplay all configured processes"},
    {"clear", run_clear, Arguments::any, Absence::explained,
     "clear <name>\t\tClear a process' log files.\n"
     "clear <name> <name>\tClear multiple process' log files\n"
     "clear all\t\tClear all process' log files"},
    {"exit", run_quit, Arguments::any, Absence::unexpected, "exit\tExit the supervisor shell."},
    {"fg", run_fg, Arguments::any, Absence::unexpected,
     "fg\tNot available; use tail -f <name>, or supctl attach"},
    {"maintail", run_maintail, Arguments::any, Absence::explained,
     "maintail -f \tContinuous tail of supervisor main log file (Ctrl-C to exit)\n"
     "maintail -100\tlast 100 *bytes* of supervisord main log file\n"
     "maintail\tlast 1600 *bytes* of supervisor main log file\n"},
    {"open", run_open, Arguments::any, Absence::unexpected,
     "open\tNot available; use supervisorctl -s <url>, or supctl --host"},
    {"pid", run_pid, Arguments::any, Absence::explained,
     "pid\t\t\tGet the PID of supervisord.\n"
     "pid <name>\t\tGet the PID of a single child process by name.\n"
     "pid all\t\t\tGet the PID of every child process, one per line."},
    {"quit", run_quit, Arguments::any, Absence::unexpected, "quit\tExit the supervisor shell."},
    {"reload", run_reload, Arguments::none, Absence::unexpected,
     "reload \t\tRestart the remote supervisord."},
    {"remove", run_remove, Arguments::any, Absence::unexpected,
     "remove <name> [...]\tRemoves process/group from active config"},
    {"reread", run_reread, Arguments::none, Absence::unexpected,
     "reread \t\t\tReload the daemon's configuration files without add/remove"},
    {"restart", run_restart, Arguments::any, Absence::explained,
     "restart <name>\t\tRestart a process\n"
     "restart <gname>:*\tRestart all processes in a group\n"
     "restart <name> <name>\tRestart multiple processes or groups\n"
     "restart all\t\tRestart all processes\n"
     "Note: restart does not reread config files. For that, see reread and update."},
    {"shutdown", run_shutdown, Arguments::none, Absence::unexpected,
     "shutdown \tShut the remote supervisord down."},
    {"signal", run_signal, Arguments::any, Absence::explained,
     "signal <signal name> <name>\t\tSignal a process\n"
     "signal <signal name> <gname>:*\t\tSignal all processes in a group\n"
     "signal <signal name> <name> <name>\tSignal multiple processes or groups\n"
     "signal <signal name> all\t\tSignal all processes"},
    {"start", run_start, Arguments::any, Absence::explained,
     "start <name>\t\tStart a process\n"
     "start <gname>:*\t\tStart all processes in a group\n"
     "start <name> <name>\tStart multiple processes or groups\n"
     "start all\t\tStart all processes"},
    {"status", run_status, Arguments::any, Absence::explained,
     "status <name>\t\tGet status for a single process\n"
     "status <gname>:*\tGet status for all processes in a group\n"
     "status <name> <name>\tGet status for multiple named processes\n"
     "status\t\t\tGet all process status info"},
    {"stop", run_stop, Arguments::any, Absence::explained,
     "stop <name>\t\tStop a process\n"
     "stop <gname>:*\t\tStop all processes in a group\n"
     "stop <name> <name>\tStop multiple processes or groups\n"
     "stop all\t\tStop all processes"},
    {"tail", run_tail, Arguments::any, Absence::explained,
     "tail [-f] <name> [stdout|stderr] (default stdout)\n"
     "Ex:\n"
     "tail -f <name>\t\tContinuous tail of named process stdout\n"
     "\t\t\tCtrl-C to exit.\n"
     "tail -100 <name>\tlast 100 *bytes* of process stdout\n"
     "tail <name> stderr\tlast 1600 *bytes* of process stderr"},
    {"update", run_update, Arguments::any, Absence::unexpected,
     "update\t\t\tReload config and add/remove as necessary, and will restart affected programs\n"
     "update all\t\tReload config and add/remove as necessary, and will restart affected programs\n"
     "update <gname> [...]\tUpdate specific groups"},
    {"version", run_version, Arguments::none, Absence::explained,
     "version\t\t\tShow the version of the remote supervisord process"},
};

// The list of commands leaves this one out.
constexpr Command help_command{"help", run_help, Arguments::any, Absence::unexpected,
                               "help\t\tPrint a list of available actions\n"
                               "help <action>\tPrint help for <action>"};

const Command* find_command(std::string_view name) {
    if (name == help_command.name) return &help_command;
    const auto* found = std::ranges::find(commands, name, &Command::name);
    return found == std::end(commands) ? nullptr : found;
}

void list_commands() {
    constexpr std::string_view title = "default commands (type help <topic>):";
    constexpr size_t rows = 3;
    std::vector<Words> cells(rows);
    for (std::span<const Command> rest = commands; !rest.empty();) {
        const std::span column = rest.first(std::min(rows, rest.size()));
        rest = rest.subspan(column.size());
        size_t width = 0;
        for (const Command& command : column) width = std::max(width, command.name.size());
        for (size_t row = 0; row < column.size(); ++row)
            cells[row].push_back(fmt::format("{:{}}", column[row].name, width));
    }
    Session::say(fmt::format("\n{}\n{}", title, std::string(title.size(), '=')));
    for (const Words& row : cells) Session::say(join(row, "  "));
    Session::say("");
}

Result<> run_help(Session&, const Words& words) {
    const std::string topic = join(words, " ");
    if (topic.empty()) {
        list_commands();
    } else {
        const Command* command = find_command(topic);
        Session::say(command != nullptr ? std::string{command->help} : "*** No help on " + topic);
    }
    return {};
}

// Scripts look for these names in supervisorctl's line. A place in Python's code followed them there.
std::string_view exception_for(int code) {
    switch (code) {
    case ESHUTDOWN: return "<class 'xmlrpc.client.Fault'>, <Fault 6: 'SHUTDOWN_STATE'>: ";
    case ENOENT: return "<class 'FileNotFoundError'>, [Errno 2] No such file or directory: ";
    case ECONNREFUSED: return "<class 'ConnectionRefusedError'>, [Errno 111] Connection refused: ";
    case EACCES: return "<class 'PermissionError'>, [Errno 13] Permission denied: ";
    default: return "";
    }
}

void report_error(Session& session, const Command& command, const Error& error) {
    const bool is_missing = error.code == ENOENT;
    if (command.absence == Absence::unexpected || (!is_missing && error.code != ECONNREFUSED))
        return session.say(fmt::format("error: {}{}", exception_for(error.code), error.message),
                           Exit::failure);
    session.say(session.url() + (is_missing ? " no such file" : " refused connection"),
                is_missing ? Exit::not_running : Exit::refused);
    if (command.run == run_status) session.set_exit(Exit::status_unknown);
}

Words words_in(std::string_view text) {
    Words words;
    while (!(text = trim(text)).empty()) {
        words.emplace_back(text.substr(0, text.find_first_of(" \t\n\r")));
        text.remove_prefix(words.back().size());
    }
    return words;
}

}  // namespace

bool has_all(const Words& names) { return std::ranges::count(names, "all") > 0; }

Result<> refuse_usage(Session& session, std::string_view command, std::string_view line, Exit exit) {
    session.say(line, exit);
    return run_help(session, {std::string{command}});
}

bool run_line(Session& session, std::string_view line) {
    line = trim(line);
    if (line.empty()) return true;
    const auto is_in_name = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
    const std::string_view name =
        line.starts_with('?') ? "?"
                              : std::string_view{line.begin(), std::ranges::find_if_not(line, is_in_name)};
    const Command* command = find_command(name == "?" ? "help" : name == "EOF" ? "quit" : name);
    if (command == nullptr) {
        session.say(fmt::format("*** Unknown syntax: {}", line), Exit::failure);
        return true;
    }
    const Words words = words_in(line.substr(name.size()));
    const Result<> done =
        command->arguments == Arguments::none && !words.empty()
            ? refuse_usage(session, name, fmt::format("Error: {} accepts no arguments", name))
            : command->run(session, words);
    if (!done) report_error(session, *command, done.error());
    return command->run != run_quit;
}

}  // namespace supctl::supervisorctl
