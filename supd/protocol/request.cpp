#include "supd/protocol/request.hpp"

#include <algorithm>
#include <span>

#include "members.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"

namespace supd::protocol {
namespace {

using Texts = std::vector<std::string>;

struct Field {
    std::string_view key;
    std::variant<bool Request::*, uint32_t Request::*, std::string Request::*, Texts Request::*> slot;
};

constexpr auto fields = std::to_array<Field>({
    {"wait", &Request::wait},
    {"progress", &Request::progress},
    {"name", &Request::name},
    {"names", &Request::names},
    {"force", &Request::force},
    {"cascade", &Request::cascade},
    {"rolling", &Request::rolling},
    {"signal", &Request::signal},
    {"pool", &Request::pool},
    {"id", &Request::id},
    {"args", &Request::args},
    {"count", &Request::count},
    {"supervisor", &Request::supervisor},
    {"keys", &Request::keys},
    {"folder", &Request::directory},
    {"state", &Request::state},
    {"lines", &Request::lines},
    {"follow", &Request::follow},
    {"recent", &Request::recent},
    {"action", &Request::action},
    {"dry_run", &Request::dry_run},
});

struct Shape {
    std::string_view command;
    std::string_view required;  // keys, with spaces between them
    std::string_view optional;

    bool needs(std::string_view key) const {
        const auto keys = split(required, ' ');
        return std::ranges::find(keys, key) != keys.end();
    }

    Texts keys() const {
        Texts all;
        for (const std::string_view group : {required, optional, std::string_view{"wait progress"}}) {
            for (const std::string_view key : split(group, ' ')) all.emplace_back(key);
        }
        return all;
    }
};

// In the order of Verb.
constexpr auto shapes = std::to_array<Shape>({
    {"ping", "", ""},
    {"status", "", "name"},
    {"start", "names", ""},
    {"stop", "names", "force"},
    {"restart", "names", "cascade rolling"},
    {"signal", "signal names", ""},
    {"spawn", "pool", "id args"},
    {"scale", "pool count", ""},
    {"add", "supervisor name keys folder", ""},
    {"remove", "name", ""},
    {"link", "names", ""},
    {"unlink", "names", ""},
    {"monitor", "name", ""},
    {"wait", "name", "state"},
    {"health", "", "names"},
    {"logs", "", "name lines follow"},
    {"events", "", "recent"},
    {"why", "name", ""},
    {"plan", "action", "name"},
    {"reload", "", "dry_run"},
    {"upgrade", "", ""},
    {"shutdown", "", "force"},
});
static_assert(shapes.size() == static_cast<size_t>(Verb::shutdown) + 1);

const Shape& shape_of(Verb verb) { return shapes.at(static_cast<size_t>(verb)); }

const Field& field_of(std::string_view key) { return *std::ranges::find(fields, key, &Field::key); }

const char* type_in_words(bool) { return "true or false"; }
const char* type_in_words(uint32_t) { return "a whole number from 0 to 4294967295"; }
const char* type_in_words(const std::string&) { return "a string"; }
const char* type_in_words(const Texts&) { return "a list of strings"; }

std::string to_json(bool value) { return value ? "true" : "false"; }
std::string to_json(uint32_t value) { return std::to_string(value); }
std::string to_json(const std::string& text) { return json_quote(text); }
std::string to_json(const Texts& texts) {
    Texts quoted;
    for (const std::string& text : texts) quoted.push_back(json_quote(text));
    return fmt::format("[{}]", join(quoted, ","));
}

// A request may be a megabyte long, and its error should not be.
std::string excerpt(std::string_view text) { return printable(json_quote(text.substr(0, 64))); }

template <typename Value>
const Value* value_of(const std::vector<Member>& members, std::string_view key) {
    const auto member = std::ranges::find(members, key, &Member::key);
    return member == members.end() ? nullptr : std::get_if<Value>(&member->value);
}

Result<Verb> read_verb(const std::vector<Member>& members) {
    const auto* spoken = value_of<uint32_t>(members, "version");
    if (spoken == nullptr) return failure(R"(a request needs "version": {})", version);
    if (*spoken != version) {
        return Error{fmt::format("this supd speaks version {} of the protocol, not {}", version, *spoken),
                     EPROTONOSUPPORT};
    }
    const auto* command = value_of<std::string>(members, "command");
    if (command == nullptr) return failure(R"(a request needs a "command", such as "status")");
    const auto shape = std::ranges::find(shapes, *command, &Shape::command);
    if (shape != shapes.end()) return static_cast<Verb>(shape - shapes.begin());
    Texts commands;
    for (const Shape& known : shapes) commands.emplace_back(known.command);
    return failure("there is no command {}{}", excerpt(*command), did_you_mean(*command, commands));
}

Result<> assign(Request& request, Member& member) {
    const Shape& shape = shape_of(request.verb);
    if (const Texts keys = shape.keys(); std::ranges::find(keys, member.key) == keys.end()) {
        return failure("{} has no field {}{}", shape.command, excerpt(member.key),
                       did_you_mean(member.key, keys));
    }
    const auto fill = [&]<typename Value>(Value Request::*slot) -> Result<> {
        Value* value = std::get_if<Value>(&member.value);
        if (value == nullptr) return failure(R"("{}" must be {})", member.key, type_in_words(request.*slot));
        if constexpr (std::is_class_v<Value>) {
            if (value->empty() && shape.needs(member.key))
                return failure(R"("{}" cannot be empty)", member.key);
        }
        request.*slot = std::move(*value);
        return {};
    };
    return std::visit(fill, field_of(member.key).slot);
}

Result<> check_choice(std::string_view key, std::string_view word,
                      std::span<const std::string_view> choices) {
    if (std::ranges::find(choices, word) != choices.end()) return {};
    return failure(R"("{}" is {}, not {})", key, list_in_words({choices.begin(), choices.end()}, "or"),
                   excerpt(word));
}

Result<> check_values(const Request& request) {
    switch (request.verb) {
    case Verb::link:
    case Verb::unlink:
        if (request.names.size() != 2) return failure("{} takes two names", name_of(request.verb));
        return {};
    case Verb::signal:
        if (const auto signal = parse_signal(request.signal); !signal) return signal.error();
        return {};
    case Verb::wait: return check_choice("state", request.state, states);
    case Verb::plan:
        if (auto known = check_choice("action", request.action, plan_actions); !known) return known;
        if (request.name.empty() == (request.action == "shutdown")) return {};
        return failure("plan {} takes {} name", request.action, request.name.empty() ? "a" : "no");
    default: return {};
    }
}

}  // namespace

std::string_view name_of(Verb verb) { return shape_of(verb).command; }

Result<Request> parse_request(std::string_view line) {
    auto members = read_members(line);
    if (!members) return members.error();
    const auto verb = read_verb(*members);
    if (!verb) return verb.error();

    Request request{.verb = *verb};
    for (Member& member : *members) {
        if (std::ranges::count(*members, member.key, &Member::key) > 1) {
            return failure("the field {} is given twice", excerpt(member.key));
        }
        if (member.key == "version" || member.key == "command") continue;
        if (const auto assigned = assign(request, member); !assigned) return assigned.error();
    }
    for (const std::string_view key : split(shape_of(*verb).required, ' ')) {
        if (std::ranges::find(*members, key, &Member::key) == members->end()) {
            return failure(R"({} needs the field "{}")", name_of(*verb), key);
        }
    }
    if (const auto valid = check_values(request); !valid) return valid.error();
    return request;
}

std::string encode(const Request& request) {
    const Shape& shape = shape_of(request.verb);
    const Request defaults;
    std::string line = fmt::format(R"({{"version":{},"command":"{}")", version, shape.command);
    for (const std::string& key : shape.keys()) {
        const auto append = [&](auto slot) {
            if (request.*slot == defaults.*slot && !shape.needs(key)) return;
            line += fmt::format(R"(,"{}":{})", key, to_json(request.*slot));
        };
        std::visit(append, field_of(key).slot);
    }
    return line + "}\n";
}

}  // namespace supd::protocol
