#include "supd/protocol/request.hpp"

#include <algorithm>
#include <array>

#include "members.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/base/time.hpp"
#include "supd/protocol/hex.hpp"

namespace supd::protocol {
namespace {

using Strings = std::vector<std::string>;

// Each line of an answer repeats the id.
constexpr size_t request_id_bytes = 256;

template <typename Body>
constexpr bool has_field([[maybe_unused]] std::string_view key) {
    if constexpr (std::is_empty_v<Body>) {
        return false;
    } else {
        return std::ranges::find(Body::field_names, key) != Body::field_names.end();
    }
}

template <typename Body>
constexpr bool required_names_are_fields() {
    for (std::string_view rest = Body::required; !rest.empty();) {
        const std::string_view key = rest.substr(0, rest.find(' '));
        if (!has_field<Body>(key)) return false;
        rest.remove_prefix(std::min(key.size() + 1, rest.size()));
    }
    return true;
}

template <typename Body>
request::Any default_body() {
    static_assert(required_names_are_fields<Body>(), "`required` has a name that is not in SUPD_FIELDS");
    return Body{};
}

// One request of each type, with the default value in every field.
template <typename... Bodies>
auto default_bodies(std::type_identity<std::variant<Bodies...>>) {
    return std::array{default_body<Bodies>()...};
}

std::vector<std::string_view> required_keys(const request::Any& body) {
    return split(std::visit([]<typename Body>(const Body&) { return Body::required; }, body), ' ');
}

bool is_required(const request::Any& body, std::string_view key) {
    const auto keys = required_keys(body);
    return std::ranges::find(keys, key) != keys.end();
}

// Visits the command's own fields, and then those that every command accepts.
template <typename Visit>
void for_each_request_field(Request& request, const Visit& visit) {
    std::visit([&](auto& body) { for_each_field(body, visit); }, request.body);
    visit("wait", request.wait);
    visit("progress", request.progress);
    visit("request_id", request.id);
}

// The type that a field of this type has in `Member::value`.
template <typename Field>
using WireType = std::conditional_t<NamedEnum<Field>, std::string, Field>;

const char* type_in_words(bool) { return "true or false"; }
const char* type_in_words(uint32_t) { return "a whole number from 0 to 4294967295"; }
const char* type_in_words(const std::string&) { return "a string"; }
const char* type_in_words(const Strings&) { return "a list of strings"; }

// A request may be a megabyte long, and its error should not be.
std::string excerpt(std::string_view text) {
    return printable(JsonWriter{}.value(text.substr(0, 64)).take());
}

// Empty if the value cannot be an id.
request::Id id_of(const Member& member) {
    if (const auto* number = std::get_if<uint32_t>(&member.value)) return {std::to_string(*number)};
    if (const auto* number = std::get_if<OtherInteger>(&member.value)) return {number->digits};
    const auto* text = std::get_if<std::string>(&member.value);
    if (text == nullptr || text->size() > request_id_bytes) return {};
    return {JsonWriter{}.value(*text).take()};
}

std::optional<uint64_t> large_number_of(const Member& member) {
    if (const auto* number = std::get_if<uint32_t>(&member.value)) return *number;
    const auto* number = std::get_if<OtherInteger>(&member.value);
    return number != nullptr ? parse_number<uint64_t>(number->digits) : std::nullopt;
}

template <typename Value>
Value* value_of(std::vector<Member>& members, std::string_view key) {
    const auto member = std::ranges::find(members, key, &Member::key);
    return member == members.end() ? nullptr : std::get_if<Value>(&member->value);
}

request::Id id_of(const std::vector<Member>& members, std::string_view key) {
    const auto member = std::ranges::find(members, key, &Member::key);
    return member == members.end() ? request::Id{} : id_of(*member);
}

Result<> check_version(std::vector<Member>& members) {
    const auto* given = value_of<uint32_t>(members, "version");
    if (given == nullptr) return failure(R"(a request needs "version": {})", version);
    if (*given == version) return {};
    return Error{fmt::format("this supd speaks version {} of the protocol, not {}", version, *given),
                 EPROTONOSUPPORT};
}

// The request that "command" names, with its fields not yet filled in.
Result<Request> read_command(std::vector<Member>& members) {
    const auto* command = value_of<std::string>(members, "command");
    if (command == nullptr) return failure(R"(a request needs a "command", such as "status")");
    Strings commands;
    for (request::Any& body : default_bodies(std::type_identity<request::Any>{})) {
        if (command_of(body) == *command) return Request{std::move(body)};
        commands.emplace_back(command_of(body));
    }
    return failure("there is no command {}{}", excerpt(*command), did_you_mean(*command, commands));
}

template <typename Value>
Result<> check_type(const Member& member, [[maybe_unused]] bool required) {
    const Value* value = std::get_if<Value>(&member.value);
    if (value == nullptr) return failure(R"("{}" must be {})", member.key, type_in_words(Value{}));
    if constexpr (std::is_class_v<Value>) {
        if (required && value->empty()) return failure(R"("{}" cannot be empty)", member.key);
    }
    return {};
}

template <>
Result<> check_type<request::Id>(const Member& member, bool) {
    if (id_of(member)) return {};
    return failure(R"("{}" must be a string of up to {} bytes, or a whole number that fits in 64 bits)",
                   member.key, request_id_bytes);
}

template <>
Result<> check_type<uint64_t>(const Member& member, bool) {
    if (large_number_of(member)) return {};
    return failure(R"("{}" must be a whole number from 0 to {})", member.key, UINT64_MAX);
}

// The member must be a field of the request, and have that field's type.
Result<> check_member(Request& request, const Member& member) {
    Strings keys;
    Result<> (*check)(const Member&, bool) = nullptr;
    for_each_request_field(request, [&]<typename Field>(std::string_view key, const Field&) {
        keys.emplace_back(key);
        if (key == member.key) check = check_type<WireType<Field>>;
    });
    if (check != nullptr) return check(member, is_required(request.body, member.key));
    return failure("{} has no field {}{}", command_of(request.body), excerpt(member.key),
                   did_you_mean(member.key, keys));
}

Result<> check_members(Request& request, const std::vector<Member>& members) {
    for (const Member& member : members) {
        if (std::ranges::count(members, member.key, &Member::key) > 1) {
            return failure("the field {} is given twice", excerpt(member.key));
        }
        if (member.key == "version" || member.key == "command") continue;
        if (auto valid = check_member(request, member); !valid) return valid;
    }
    for (const std::string_view key : required_keys(request.body)) {
        if (std::ranges::find(members, key, &Member::key) == members.end()) {
            return failure(R"({} needs the field "{}")", command_of(request.body), key);
        }
    }
    return {};
}

template <typename Field>
Result<> fill_field(std::vector<Member>& members, std::string_view key, Field& field) {
    auto* value = value_of<WireType<Field>>(members, key);
    if (value == nullptr) return {};
    if constexpr (!NamedEnum<Field>) {
        field = std::move(*value);
    } else if (const auto choice = parse_enum<Field>(*value)) {
        field = *choice;
    } else {
        const Strings choices{enum_names<Field>.begin(), enum_names<Field>.end()};
        return failure(R"("{}" is {}, not {})", key, list_in_words(choices, "or"), excerpt(*value));
    }
    return {};
}

Result<> fill_field(std::vector<Member>& members, std::string_view key, request::Id& field) {
    field = id_of(members, key);
    return {};
}

Result<> fill_field(std::vector<Member>& members, std::string_view key, uint64_t& field) {
    const auto member = std::ranges::find(members, key, &Member::key);
    if (member != members.end()) field = large_number_of(*member).value_or(field);
    return {};
}

Result<> fill_fields(Request& request, std::vector<Member>& members) {
    Result<> outcome;
    for_each_request_field(request, [&](std::string_view key, auto& field) {
        if (outcome) outcome = fill_field(members, key, field);
    });
    return outcome;
}

// The rules that a request's declaration cannot express. Most requests have none.
template <typename Body>
Result<> check_values(const Body&) {
    return {};
}

Result<> check_two_names(std::string_view command, const request::Names& names) {
    if (names.size() != 2) return failure("{} takes two names", command);
    return {};
}

Result<> check_values(const request::Link& link) {
    return check_two_names(request::Link::command, link.names);
}

Result<> check_values(const request::Unlink& unlink) {
    return check_two_names(request::Unlink::command, unlink.names);
}

Result<> check_values(const request::Signal& signal) {
    if (const auto number = parse_signal(signal.signal); !number) return number.error();
    return {};
}

Result<> check_values(const request::Spawn& spawn) {
    for (const std::string& assignment : spawn.env) {
        if (assignment.starts_with('=') || assignment.find('=') == std::string::npos)
            return failure(R"(each item of "env" is NAME=VALUE, not {})", excerpt(assignment));
    }
    return {};
}

Result<> check_values(const request::Logs& logs) {
    if (logs.since.empty()) return {};
    const Result<Duration> since = parse_duration(logs.since);
    return since ? Result<>{} : failure("since: {}", since.error().message);
}

Result<> check_terminal_size(uint32_t rows, uint32_t columns) {
    if (std::max(rows, columns) <= UINT16_MAX) return {};
    return failure("a terminal has {} rows and columns at most", UINT16_MAX);
}

Result<> check_values(const request::Attach& attach) {
    return check_terminal_size(attach.rows, attach.columns);
}

Result<> check_values(const request::TerminalInput& input) {
    if (!from_hex(input.keys)) return failure(R"("keys" must have two hexadecimal digits for each byte)");
    return check_terminal_size(input.rows, input.columns);
}

Result<> check_values(const request::Plan& plan) {
    if (plan.name.empty() == (plan.action == request::PlanAction::shutdown)) return {};
    return failure("plan {} takes {} name", name_of(plan.action), plan.name.empty() ? "a" : "no");
}

}  // namespace

std::string_view command_of(const request::Any& body) {
    return std::visit([]<typename Body>(const Body&) { return Body::command; }, body);
}

bool only_reads(const request::Any& body) {
    constexpr auto commands = std::to_array<std::string_view>(
        {"ping", "status", "health", "wait", "monitor", "why", "plan", "logs", "events", "cancel"});
    return std::ranges::count(commands, command_of(body)) > 0;
}

bool only_operates(const request::Any& body) {
    constexpr auto commands = std::to_array<std::string_view>(
        {"show", "start", "stop", "restart", "signal", "reload", "rolling_reload", "reload_workers",
         "reload_children", "drop", "restart_tree", "shutdown"});
    return std::ranges::count(commands, command_of(body)) > 0;
}

Result<Request> parse_request(std::string_view line) {
    auto [members, outcome] = read_members(line);
    if (!outcome) return outcome.error();
    if (const auto supported = check_version(members); !supported) return supported.error();
    auto request = read_command(members);
    if (!request) return request;
    if (const auto valid = check_members(*request, members); !valid) return valid.error();
    if (const auto filled = fill_fields(*request, members); !filled) return filled.error();
    const auto valid = std::visit([](const auto& body) { return check_values(body); }, request->body);
    if (!valid) return valid.error();
    return request;
}

request::Id read_request_id(std::string_view line) { return id_of(read_members(line).members, "request_id"); }

std::string encode(const Request& request) {
    JsonWriter json;
    json.begin_object().field("version", version).field("command", command_of(request.body));
    const auto write_field = [&]<typename Field>(std::string_view key, const Field& value,
                                                 const Field& default_value) {
        if (value == default_value && !is_required(request.body, key)) return;
        if constexpr (std::is_same_v<Field, request::Id>) {
            json.key(key).raw(value.json);
        } else {
            json.field(key, value);
        }
    };
    const auto write_body = [&]<typename Body>([[maybe_unused]] const Body& body) {
        if constexpr (!std::is_empty_v<Body>) for_each_field_pair(body, Body{}, write_field);
    };
    std::visit(write_body, request.body);
    write_field("wait", request.wait, Request{}.wait);
    write_field("progress", request.progress, Request{}.progress);
    write_field("request_id", request.id, Request{}.id);
    return json.end_object().take() + '\n';
}

}  // namespace supd::protocol
