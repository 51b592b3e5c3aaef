#include "supd/config/substitution.hpp"

#include <cstdlib>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/spec/worker.hpp"

namespace supd::config {
namespace {

constexpr std::string_view env_opening = "${env:";
constexpr std::string_view instance_opening = "${instance:";
constexpr size_t max_default_nesting = 8;

bool opens_substitution(std::string_view text) {
    return text.starts_with(env_opening) || text.starts_with(instance_opening);
}

size_t closing_brace(std::string_view text) {
    for (size_t at = 0, depth = 0; at < text.size(); ++at) {
        if (text[at] == '{') ++depth;
        if (text[at] == '}' && --depth == 0) return at;
    }
    return std::string_view::npos;
}

Result<Template> substitute_at(std::string_view text, const Environment& environment, size_t depth);

// `reference` runs from "${" to "}".
Result<std::string> value_of(std::string_view reference, const Environment& environment, size_t depth) {
    if (reference == "${instance:id}") return std::string(1, spec::instance_placeholder);
    if (reference.starts_with(instance_opening)) {
        return failure("{} is unknown; an instance has only ${{instance:id}}", printable(reference));
    }
    const std::string_view body =
        reference.substr(env_opening.size(), reference.size() - env_opening.size() - 1);
    const size_t separator = body.find(":-");
    const std::string name{body.substr(0, separator)};
    if (name.empty() || name.find_first_of(":=${ \t\n") != std::string::npos) {
        return failure("{} names no variable; write ${{env:NAME}} or ${{env:NAME:-default}}",
                       printable(reference));
    }
    const std::optional<std::string> value = environment.find(name);
    if (value && !value->empty() && environment.is_from_file(name)) return spec::env_reference(name);
    if (separator == std::string_view::npos) {
        if (value) return *value;
        return failure("the environment variable {0} is not set; set it, or write ${{env:{0}:-default}}",
                       printable(name));
    }
    if (value && !value->empty()) return *value;
    if (depth == max_default_nesting) return failure("defaults nest more than {} deep; use fewer", depth);
    const Result<Template> fallback = substitute_at(body.substr(separator + 2), environment, depth + 1);
    if (!fallback) return fallback.error();
    return fallback->expanded();
}

Result<Template> substitute_at(std::string_view text, const Environment& environment, size_t depth) {
    Template result;
    size_t added = 0;
    for (size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
        result.text += text.substr(0, dollar);
        text.remove_prefix(dollar);
        if (!opens_substitution(text)) {
            result.text += '$';
            text.remove_prefix(opens_substitution(text.substr(1)) ? 2 : 1);
            continue;
        }
        const size_t end = closing_brace(text);
        if (end == std::string_view::npos) {
            return failure(R"("{0}" has no closing "}}"; add one, or write "${0}" to keep it as text)",
                           text.substr(0, text.find(':') + 1));
        }
        Result<std::string> value = value_of(text.substr(0, end + 1), environment, depth);
        if (!value) return value.error();
        if ((added += value->size()) > bounds::tree_bytes) {
            return failure("the variables come to more than {} bytes; use fewer", bounds::tree_bytes);
        }
        result.text += Template::value_marker;
        result.values.push_back(std::move(*value));
        text.remove_prefix(end + 1);
    }
    result.text += text;
    return result;
}

}  // namespace

std::optional<std::string> Environment::find(const std::string& name) const {
    if (const auto found = own.find(name); found != own.end()) return found->second;
    if (const char* value = inherits ? std::getenv(name.c_str()) : nullptr) return value;
    if (const auto found = from_files.find(name); found != from_files.end()) return found->second;
    return std::nullopt;
}

bool Environment::is_from_file(const std::string& name) const {
    return from_files.contains(name) && !own.contains(name) &&
           (!inherits || std::getenv(name.c_str()) == nullptr);
}

std::string Template::expanded() const {
    std::string whole;
    std::string_view rest = text;
    for (const std::string& value : values) {
        const size_t at = rest.find(value_marker);
        whole.append(rest.substr(0, at)).append(value);
        rest.remove_prefix(at + 1);
    }
    return whole.append(rest);
}

Result<Template> substitute(std::string_view text, const Environment& environment) {
    return substitute_at(text, environment, 0);
}

}  // namespace supd::config
