#include "worker_keys.hpp"

#include <algorithm>

#include "supctl/client/json.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"

namespace supctl {
namespace {

// A TOML string. `${...}` needs no escape, because supd expands nothing in the keys of `add`.
std::string toml_literal(std::string_view text) {
    const std::string quoted = JsonWriter{}.value(text).take();
    std::string literal;
    for (std::string_view rest = quoted; !rest.empty(); rest.remove_prefix(1)) {
        literal += rest.front() == '\x7f' ? R"(\u007f)" : rest.substr(0, 1);
    }
    return literal;
}

// A number is written as a TOML number, so that supd's own range check reports a bad one.
std::string toml_scalar(std::string_view text) {
    const auto number = parse_number<int64_t>(text);
    return number ? std::to_string(*number) : toml_literal(text);
}

std::string toml_list(std::vector<std::string> values, std::string (*write)(std::string_view)) {
    std::ranges::transform(values, values.begin(), write);
    return fmt::format("[{}]", join(values, ", "));
}

std::string toml_probe(std::string_view text) {
    const size_t colon = text.find(':');
    if (colon == std::string_view::npos) return toml_literal(text);
    if (text.substr(colon).starts_with("://")) return fmt::format("{{ http = {} }}", toml_literal(text));
    const std::string_view kind = text.substr(0, colon);
    const std::string_view target = text.substr(colon + 1);
    return fmt::format("{{ {} = {} }}", toml_literal(kind),
                       kind == "fd" ? toml_scalar(target) : toml_literal(target));
}

Result<std::string> toml_env(const std::vector<std::string>& assignments) {
    if (const Result<> valid = check_assignments(assignments); !valid) return valid.error();
    std::vector<std::string> members;
    for (const std::string_view assignment : assignments) {
        const size_t equals = assignment.find('=');
        members.push_back(fmt::format("{} = {}", JsonWriter{}.value(assignment.substr(0, equals)).text(),
                                      toml_literal(assignment.substr(equals + 1))));
    }
    return fmt::format("{{ {} }}", join(members, ", "));
}

Result<std::string> toml_value(const Parameter& option, const std::vector<std::string>& values) {
    if (option.value_name.empty()) return std::string{"true"};
    if (option.name == "--env") return toml_env(values);
    if (option.name == "--ready" || option.name == "--health") return toml_probe(values.front());
    if (option.repeats()) return toml_list(values, option.name == "--success" ? toml_scalar : toml_literal);
    return toml_literal(values.front());
}

}  // namespace

Result<> check_assignments(const std::vector<std::string>& assignments) {
    for (const std::string& assignment : assignments) {
        const size_t equals = assignment.find('=');
        if (equals == 0 || equals == std::string::npos)
            return usage_error(R"(--env takes NAME=VALUE, not "{}")", printable(assignment));
        if (!is_utf8(assignment)) {
            return usage_error("--env {} is not UTF-8, so it cannot be sent to supd",
                               printable(JsonWriter{}.value(assignment.substr(0, equals)).text()));
        }
    }
    return {};
}

Result<std::string> worker_keys(const Invocation& invocation, const std::string& directory) {
    if (invocation.trailing.empty()) return usage_error("add needs the worker's command, after --");
    std::vector<std::string> command = invocation.trailing;
    // The worker runs in supd's directory, but "./server" was typed in this one.
    std::string& program = command.front();
    if (!invocation.has("--directory") && !program.starts_with('/') &&
        program.find('/') != std::string::npos) {
        program = fmt::format("{}/{}", directory, program);
    }
    std::string keys = fmt::format("command = {}\n", toml_list(command, toml_literal));
    for (const Parameter& option : add_parameters) {
        if (!option.is_option() || option.name == "--set" || !invocation.has(option.name)) continue;
        const auto value = toml_value(option, invocation.texts(option.name));
        if (!value) return value.error();
        keys += fmt::format("{} = {}\n", keyword_form(option.name.substr(2)), *value);
    }
    for (const std::string& line : invocation.texts("--set")) keys += line + "\n";
    return keys;
}

}  // namespace supctl
