#include "output.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

struct Answer {
    std::string process;  // the name of a supervisor process, or empty for the top
    Json result;
};

// The daemon first, because its reload decides which supervisor processes there are. One that fails does not
// keep the request from its siblings.
void ask_all(const Call& call, const Daemon& daemon, const request::Any& body, std::vector<Answer>& answers,
             std::vector<Error>& errors) {
    const auto result = perform(call, daemon, body);
    if (!result) return errors.push_back(result.error());
    answers.push_back({daemon.process(), Json{*result}});
    const auto tree = daemon.own_tree();
    if (!tree) return errors.push_back(tree.error());
    for (const Node& node : *tree) {
        if (!node.socket.empty() && node.state == "running") {
            ask_all(call, daemon.inside(node), body, answers, errors);
        }
    }
}

Result<Exit> report_on_all(const Call& call, const request::Any& body,
                           std::string (*wording)(const std::vector<Answer>&, bool as_json)) {
    const auto daemon = call.daemon();
    if (!daemon) return daemon.error();
    std::vector<Answer> answers;
    std::vector<Error> errors;
    ask_all(call, *daemon, body, answers, errors);
    auto printed = answers.empty() ? Exit::done : print(wording(answers, call.has("--json")));
    if (errors.empty()) return printed;
    for (const Error& error : errors) complain(error.message);
    return exit_of(errors.front());
}

std::string word_reloads(const std::vector<Answer>& answers, bool as_json) {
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
    return json.end_array().field("text", lines).end_object().take() + '\n';
}

std::string word_upgrades(const std::vector<Answer>& answers, bool as_json) {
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

Result<Exit> run_reload(const Call& call) {
    return report_on_all(call, request::Reload{.dry_run = call.has("--dry-run")}, word_reloads);
}

Result<Exit> run_upgrade(const Call& call) { return report_on_all(call, request::Upgrade{}, word_upgrades); }

Result<Exit> run_ping(const Call& call) {
    const auto daemon = call.daemon();
    if (!daemon) return daemon.error();
    return print_result(call, perform(call, *daemon, request::Ping{}), [](const Json& supd) {
        const std::string file = supd["file"].text();
        return printable(fmt::format("supd {} is up, as pid {}{}{}", supd["release"].text(),
                                     supd["pid"].text(), file.empty() ? "" : ", running ", file)) +
               "\n";
    });
}

Result<Exit> run_shutdown(const Call& call) {
    const auto daemon = call.daemon();
    if (!daemon) return daemon.error();
    return print_result(call, perform(call, *daemon, request::Shutdown{.force = call.has("--force")}));
}

constexpr Parameter reload_parameters[] = {{"--dry-run", "", "Say what would change, and change nothing"}};
constexpr Parameter shutdown_parameters[] = {{"--force", "", "Kill every worker at once"}};

constexpr Command whole_daemon[] = {
    {"ping", "Check that supd answers", run_ping, Reach::reads, {}, R"(Example:
  supctl ping --timeout 2s)"},
    {"reload", "Apply the tree file's changes, and touch nothing else", run_reload, Reach::changes,
     reload_parameters, R"(A broken file changes nothing. Supervisor processes reload their files too.

Examples:
  supctl reload --dry-run
  supctl reload)"},
    {"upgrade",
     "Make supd become the binary now on disk; workers run on",
     run_upgrade,
     Reach::changes,
     {},
     R"(Supervisor processes are upgraded too.

Example:
  supctl upgrade)"},
    {"shutdown", "Stop the tree in order, and then supd", run_shutdown, Reach::changes, shutdown_parameters,
     R"(Example:
  supctl shutdown --timeout 30s || supctl shutdown --force)"},
};

}  // namespace

CommandGroup daemon_commands() { return {"The daemon", whole_daemon}; }

}  // namespace supctl
