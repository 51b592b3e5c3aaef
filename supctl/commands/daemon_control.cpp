#include "lifecycle.hpp"
#include "output.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

struct Answer {
    std::string process;  // the name of a supervisor process, or empty for the top
    Json result;
};

// Sends to `daemon` and then to its supervisor processes, since its reload decides which of them exist. If
// one fails, its siblings still get the request.
void send_to_all_daemons(const Invocation& invocation, const Daemon& daemon, const request::Any& body,
                         std::vector<Answer>& answers, std::vector<Error>& errors) {
    const auto result = send_request(invocation, daemon, body);
    if (!result) return errors.push_back(result.error());
    answers.push_back({daemon.process_name(), Json{*result}});
    const auto tree = daemon.local_tree();
    if (!tree) return errors.push_back(tree.error());
    for (const Node& node : *tree) {
        if (!node.socket.empty() && node.state == "running") {
            send_to_all_daemons(invocation, daemon.nested_daemon(node), body, answers, errors);
        }
    }
}

Result<ExitStatus> run_for_all_daemons(const Invocation& invocation, const request::Any& body,
                                       std::string (*formatter)(const std::vector<Answer>&, bool as_json)) {
    const auto daemon = invocation.daemon();
    if (!daemon) return daemon.error();
    std::vector<Answer> answers;
    std::vector<Error> errors;
    send_to_all_daemons(invocation, *daemon, body, answers, errors);
    auto printed = answers.empty() ? ExitStatus::done : print(formatter(answers, invocation.has("--json")));
    if (errors.empty()) return printed;
    for (const Error& error : errors) print_diagnostic(error.message);
    return exit_status_of(errors.front());
}

std::string format_reloads(const std::vector<Answer>& answers, bool as_json) {
    std::vector<std::string> lines;
    for (const auto& [process, result] : answers) {
        for (const Json& line : result["text"].items()) {
            lines.push_back(process.empty() ? line.text() : fmt::format("in {}: {}", process, line.text()));
        }
    }
    if (!as_json) {
        std::string text;
        for (const std::string& line : lines) text += printable(line) + "\n";
        return text;
    }
    JsonWriter json;
    json.begin_object().key("changes").begin_array();
    for (const Answer& answer : answers) {
        for (const Json& change : answer.result["changes"].items()) json.raw(change.dump());
    }
    json.end_array().key("needs_restart").begin_array();
    for (const auto& [process, result] : answers) {
        for (const Json& name : result["needs_restart"].items())
            json.value(process.empty() ? name.text() : process + "/" + name.text());
    }
    return json.end_array().field("text", lines).end_object().take() + '\n';
}

std::string format_upgrades(const std::vector<Answer>& answers, bool as_json) {
    if (as_json) return answers.front().result.dump() + "\n";
    std::string text;
    for (const auto& [process, result] : answers) {
        const std::string release = result["release"].text();
        if (release.empty()) continue;
        text +=
            printable(fmt::format("{} now runs release {}", process.empty() ? "supd" : process, release)) +
            "\n";
    }
    return text;
}

Result<ExitStatus> run_reload(const Invocation& invocation) {
    if (invocation.has("NAME")) return reload_workers(invocation);
    const bool dry_run = invocation.has("--dry-run");
    if (invocation.has("--rolling"))
        return run_for_all_daemons(invocation, request::RollingReload{dry_run}, format_reloads);
    return run_for_all_daemons(invocation, request::Reload{dry_run}, format_reloads);
}

Result<ExitStatus> run_upgrade(const Invocation& invocation) {
    return run_for_all_daemons(invocation, request::Upgrade{}, format_upgrades);
}

Result<ExitStatus> run_ping(const Invocation& invocation) {
    const auto daemon = invocation.daemon();
    if (!daemon) return daemon.error();
    return print_result(invocation, send_request(invocation, *daemon, request::Ping{}), [](const Json& supd) {
        const std::string file = supd["file"].text();
        const size_t recoveries = parse_number<size_t>(supd["recoveries"].text()).value_or(0);
        std::string line = fmt::format("supd {} is up, as pid {}{}{}", supd["release"].text(),
                                       supd["pid"].text(), file.empty() ? "" : ", running ", file);
        if (recoveries > 0)
            line +=
                fmt::format("; it has recovered from {} crash{}", recoveries, recoveries == 1 ? "" : "es");
        return printable(line) + "\n";
    });
}

Result<ExitStatus> run_shutdown(const Invocation& invocation) {
    const auto daemon = invocation.daemon();
    if (!daemon) return daemon.error();
    return print_result(
        invocation, send_request(invocation, *daemon, request::Shutdown{.force = invocation.has("--force")}));
}

constexpr Parameter reload_parameters[] = {
    {"NAME", "", "A worker to reload in place of the tree file, or a supervisor with all below it",
     Arity::any, Completion::children},
    {"--dry-run", "", "Say what would change, and change nothing"},
    {"--rolling", "", "Replace the instances of each changed pool one at a time, beside an extra one"}};
constexpr Parameter shutdown_parameters[] = {{"--force", "", "Kill every worker at once"}};

constexpr Command daemon_control_table[] = {
    {"ping", "Check that supd answers", run_ping, CommonOptions::query, {}, R"(Example:
  supctl ping --timeout 2s)"},
    {"reload", "Apply the tree file's changes, or have a worker reload", run_reload, CommonOptions::change,
     reload_parameters,
     R"(A broken file changes nothing. Supervisor processes reload their files too. With NAME, the tree file is
not read: the worker gets its reload_command and its reload_signal.

Examples:
  supctl reload --dry-run
  supctl reload
  supctl reload --rolling
  supctl reload proxy)"},
    {"upgrade",
     "Replace supd with the binary now on disk; workers keep running",
     run_upgrade,
     CommonOptions::change,
     {},
     R"(Supervisor processes are upgraded too.

Example:
  supctl upgrade)"},
    {"shutdown", "Stop the tree in order, and then supd", run_shutdown, CommonOptions::change,
     shutdown_parameters,
     R"(Example:
  supctl shutdown --timeout 30s || supctl shutdown --force)"},
};

}  // namespace

CommandGroup daemon_control_commands() { return {"The daemon", daemon_control_table}; }

}  // namespace supctl
