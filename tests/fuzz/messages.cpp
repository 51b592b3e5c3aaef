// What clients and workers tell the daemon.

#include "../../supd/daemon/pid_file.hpp"
#include "promises.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/probes/notify_message.hpp"
#include "supd/protocol/hex.hpp"
#include "supd/protocol/lines.hpp"
#include "supd/protocol/request.hpp"
#include "takers.hpp"

namespace supd::fuzz {
namespace {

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

// The daemon relies on the parser for these.
void check_request_fields(const request::Any& body) {
    if (const auto* logs = std::get_if<request::Logs>(&body); logs != nullptr && !logs->since.empty())
        promise(parse_duration(logs->since), "`since` is a duration");
    if (const auto* signal = std::get_if<request::Signal>(&body))
        promise(parse_signal(signal->signal), "`signal` is a signal");
    if (const auto* typed = std::get_if<request::TerminalInput>(&body)) {
        const std::optional<std::string> keys = protocol::from_hex(typed->keys);
        promise(keys && protocol::to_hex(*keys) == keyword_form(typed->keys), "`keys` is hexadecimal");
    }
    if (const auto* spawn = std::get_if<request::Spawn>(&body)) {
        for (const std::string& variable : spawn->env) {
            promise(
                variable.find('=') != std::string::npos && !variable.starts_with('=') && !has_nul(variable),
                "`env` holds variables", variable);
        }
    }
}

}  // namespace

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
    check_request_fields(request->body);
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
    if (message.main_pid) {
        promise(
            *message.main_pid > 0 && input.find(std::to_string(*message.main_pid)) != std::string_view::npos,
            "a main pid is a positive number of the message");
    }
    return message != probes::NotifyMessage{};
}

bool take_pid_file(std::string_view input) {
    write_file("pid", input);
    const Result<daemon::PidFile> file = daemon::read_pid_file("pid");
    const pid_t written = parse_number<pid_t>(trim(input.substr(0, input.find('\n')))).value_or(0);
    if (file) {
        promise(file->pid > 0 && file->pid == written, "the pid is the whole of the first line");
        return true;
    }
    promise(written <= 0 || input.size() > 32, "an ordinary pid file is accepted");
    promise(file.error().message == "its pid_file pid has no pid on its first line",
            "no error quotes the file");
    return false;
}

}  // namespace supd::fuzz
