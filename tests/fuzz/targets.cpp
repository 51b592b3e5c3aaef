#include "targets.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <stdexcept>

#include "../../supd/daemon/snapshot.hpp"
#include "supd/base/text.hpp"
#include "supd/config/command.hpp"
#include "supd/config/config.hpp"
#include "supd/engine/consistency.hpp"
#include "supd/import/import.hpp"
#include "supd/probes/notify_message.hpp"
#include "supd/process/dotenv.hpp"
#include "supd/protocol/lines.hpp"
#include "supd/protocol/request.hpp"
#include "supd/report/status.hpp"
#include "supd/report/why.hpp"
#include "supd/sim/world.hpp"
#include "supd/snapshot/spec.hpp"

namespace supd::fuzz {
namespace {

void promise(bool is_kept, std::string_view what, std::string_view detail = "") {
    if (!is_kept) throw std::logic_error{fmt::format("broken promise: {}\n{}", what, printable(detail))};
}

template <typename T>
void promise(const Result<T>& result, std::string_view what) {
    if (!result) promise(false, what, result.error().message);
}

bool has_nul(std::string_view text) { return text.find('\0') != std::string_view::npos; }

void check_message(std::string_view message) {
    for (const std::string_view line : split(message, '\n')) {
        promise(printable(line) == line, "a message is safe for a terminal", line);
    }
}

bool refused(std::string_view message) {
    promise(!message.empty(), "a refusal gives a reason");
    check_message(message);
    return false;
}

// Lets the tree run with pretend processes, and then ends it.
void run_and_stop(engine::State state, Time now) {
    constexpr size_t steps = 200;
    sim::World world{std::move(state), now, [](const engine::Node&) { return sim::Behaviour{}; },
                     [](const engine::Event&, const std::vector<engine::Action>&) {}};
    world.send(engine::Tick{});
    world.settle(steps);
    world.send(engine::Command{engine::no_request, request::Shutdown{}});
    world.settle(steps);
    promise(engine::check_consistency(world.state()), "the engine stays consistent");
}

bool take_duration(std::string_view input) {
    const Result<Duration> duration = parse_duration(input);
    if (!duration) return refused(duration.error().message);
    promise(*duration >= 0s, "a duration is not negative");
    promise(parse_duration(format_duration(*duration)), "a duration that is shown can be typed");
    return true;
}

bool take_command(std::string_view input) {
    if (has_nul(input)) return false;
    const config::Environment environment{{{"A", "it's \"$(a)\" \\\n"}, {"N", "7"}, {"E", ""}}, false};
    const Result<config::Template> line = config::substitute(input, environment);
    if (!line) return refused(line.error().message);
    const Result<spec::Command> command = config::parse_command(*line);
    if (!command) return refused(command.error().message);
    config::program_of(*command);
    const std::vector<std::string> arguments = spec::arguments_of(*command, "1", {"more"});
    promise(std::ranges::none_of(arguments, has_nul), "no argument holds a NUL");
    promise(arguments.back() == "more", "an appended argument stays a word of its own");
    return true;
}

bool take_env_file(std::string_view input) {
    const auto variables = process::parse_dotenv(input, "env");
    if (!variables) return refused(variables.error().message);
    for (const auto& [name, value] : *variables) {
        promise(!name.empty() && name.find('=') == std::string::npos && !has_nul(name + value),
                "a variable fits in an environment", name);
    }
    return true;
}

bool same_request(const protocol::Request& a, const protocol::Request& b) {
    const auto same_body = [&]<typename Body>([[maybe_unused]] const Body& body) {
        const Body* other = std::get_if<Body>(&b.body);
        if constexpr (std::is_empty_v<Body>) {
            return other != nullptr;
        } else {
            return other != nullptr && body.field_values() == other->field_values();
        }
    };
    return a.wait == b.wait && a.progress == b.progress && a.id == b.id && std::visit(same_body, a.body);
}

bool take_request(std::string_view input) {
    const Result<protocol::Request> request = protocol::parse_request(input);
    const request::Id id = protocol::read_request_id(input);
    const std::string answer = protocol::with_request_id(protocol::reply_line("{}"), id);
    promise(protocol::read_request_id(answer) == id, "an answer repeats the request's id", answer);
    if (!request) return refused(request.error().message);
    promise(request->id == id, "a request has one id");
    const std::string line = protocol::encode(*request);
    const Result<protocol::Request> again = protocol::parse_request(line);
    promise(again && same_request(*again, *request), "a request is the same once encoded", line);
    const auto* add = std::get_if<request::Add>(&request->body);
    if (add == nullptr) return true;
    const auto child = config::parse_worker(add->name, add->keys, add->folder, {});
    return child || refused(child.error().message);
}

bool take_notify(std::string_view input) {
    const probes::NotifyMessage message = probes::parse_notify_message(input);
    promise(message.watchdog_interval.value_or(1s) > 0s, "a watchdog's interval is positive");
    promise(message.extend_timeout.value_or(0s) >= 0s, "an extension is not negative");
    promise(message.fd_name.find_first_of(":\n") == std::string::npos, "a name fits in LISTEN_FDNAMES");
    return message != probes::NotifyMessage{};
}

bool take_snapshot(std::string_view input) {
    const Result<daemon::Snapshot> loaded = daemon::parse_snapshot(input);
    if (!loaded) return refused(loaded.error().message);
    promise(daemon::parse_snapshot(daemon::write_snapshot(*loaded)), "what was loaded can be handed on");
    daemon::descriptors_of(*loaded);
    const Time now{1h};
    report::status_json(loaded->state, 0, now, [](engine::NodeId) { return report::ProcessStatus{}; });
    report::why_json(loaded->state, loaded->history, 0, now);
    for (const report::HistoryEntry& each : loaded->history.last(10))
        report::event_json(each.time, each.event);
    run_and_stop(loaded->state, now);
    return true;
}

// What follows a form feed is the file "more", for the first to include.
std::string_view without_second_file(std::string_view input) {
    const size_t end = std::min(input.find('\f'), input.size());
    std::ofstream{"more"} << input.substr(std::min(end + 1, input.size()));
    return input.substr(0, end);
}

bool take_tree(std::string_view input) {
    config::Loaded loaded = config::parse(without_second_file(input), "supd.toml", {.warn = true});
    promise(loaded.tree.has_value() == (loaded.errors == 0), "there is a tree or an error", loaded.report);
    if (!loaded.tree) return refused(loaded.report);
    check_message(loaded.report);
    spec::Tree again;
    promise(snapshot::load(snapshot::save(*loaded.tree), again), "a valid tree lasts through an upgrade");
    return true;
}

bool take_import(std::string_view input) {
    std::ofstream{"first"} << without_second_file(input);
    const Result<importer::Imported> imported = importer::import_file("first");
    if (!imported) return refused(imported.error().message);
    for (const std::string& warning : imported->warnings) check_message(warning);
    return config::parse(imported->tree_file).tree.has_value();
}

constexpr auto all_targets = std::to_array<Target>({
    {"tree", take_tree},
    {"snapshot", take_snapshot},
    {"command", take_command},
    {"request", take_request},
    {"import", take_import},
    {"env_file", take_env_file},
    {"duration", take_duration},
    {"notify", take_notify},
});

}  // namespace

std::span<const Target> targets() { return all_targets; }

}  // namespace supd::fuzz
