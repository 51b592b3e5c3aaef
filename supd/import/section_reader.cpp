#include "section_reader.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include "supd/base/text.hpp"
#include "value_syntax.hpp"

namespace supd::importer {
namespace {

bool is_variable_name(std::string_view name) {
    const auto is_allowed = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
    return !name.empty() && std::ranges::all_of(name, is_allowed);
}

// supervisord expands these values twice, so that "%%%%" stands for one percent sign.
bool is_expanded_twice(const Section& section, std::string_view key) {
    return section.kind == "supervisord" ? key == "environment" : key.ends_with("_logfile");
}

}  // namespace

std::optional<bool> parse_flag(std::string_view text) {
    const std::string word = keyword_form(text);
    if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
    if (word == "false" || word == "no" || word == "off" || word == "0") return false;
    return std::nullopt;
}

bool has_variable(std::string_view text) {
    const std::vector<std::string_view> parts = split(text, reference_mark);
    for (size_t index = 1; index < parts.size(); index += 2) {
        if (parts[index] != tree_directory_reference) return true;
    }
    return false;
}

std::optional<std::string> below_tree_directory(const Options& options, const std::string& path) {
    const std::string& directory = options.tree_directory;
    if (options.to_run || directory.size() <= 1 || !(path + "/").starts_with(directory + "/"))
        return std::nullopt;
    return path.substr(directory.size());
}

SectionReader::SectionReader(Ini& ini, Section& section, TreeFileBuilder& builder, Table& table)
    : section_(section), fallback_(ini.find("DEFAULT")), builder_(builder), table_(table) {}

void SectionReader::define_env(const Variables& variables) {
    for (const auto& [variable, value] : variables) define("ENV_" + variable, value);
}

Entry* SectionReader::find(std::string_view key) {
    Entry* entry = section_.find(key);
    return entry == nullptr && fallback_ != nullptr ? fallback_->find(key) : entry;
}

std::string SectionReader::location_of(std::string_view key) {
    const Entry* entry = find(key);
    return entry == nullptr ? section_.location : entry->location;
}

std::string_view SectionReader::raw_value(std::string_view key) {
    const Entry* entry = find(key);
    return entry == nullptr ? std::string_view{} : entry->value;
}

Result<std::string> SectionReader::variable(const Entry& entry, const std::string& name,
                                            Environment environment) {
    const char* value = std::getenv(name.c_str());
    // A tree file cannot hold a value that is not UTF-8, but can refer to one.
    const bool prefers_reference = !options().to_run || (value != nullptr && !is_text(value));
    if (environment == Environment::at_run_time && prefers_reference && is_variable_name(name))
        return reference("env:" + name);
    if (value == nullptr) {
        return options().to_run
                   ? failure("the environment variable {} is not set; set it, or write its value here", name)
                   : failure("{0} is not set; run supctl import with {0}=VALUE", name);
    }
    if (!options().to_run)
        warn(entry.key, fmt::format("{} = {} is now fixed, with {}={}", entry.key, entry.value, name, value));
    return std::string{value};
}

Result<std::string> SectionReader::resolved(const Entry& entry, std::string_view text) {
    std::string whole;
    bool is_reference = false;
    for (const std::string_view part : split(text, reference_mark)) {
        Result<std::string> value = std::string{part};
        if (std::exchange(is_reference, !is_reference)) {
            value =
                part == tree_directory_reference
                    ? options().tree_directory
                    : variable(entry, std::string{part.substr(part.find(':') + 1)}, Environment::at_import);
        }
        if (!value) return value;
        whole += *value;
    }
    return whole;
}

Result<std::string> SectionReader::value_of(const Entry& entry, const std::string& name,
                                            Environment environment) {
    const bool keeps_references = environment == Environment::at_run_time;
    if (const auto defined = names_.find(name); defined != names_.end())
        return keeps_references ? defined->second : resolved(entry, defined->second);
    if (name.starts_with("ENV_")) return variable(entry, name.substr(4), environment);
    if (name == "here") {
        const std::optional<std::string> rest = below_tree_directory(options(), entry.directory);
        return rest && keeps_references ? reference(tree_directory_reference) + *rest : entry.directory;
    }
    if (name == "host_node_name") {
        utsname system{};
        ::uname(&system);
        if (!options().to_run)
            warn(entry.key,
                 fmt::format("%(host_node_name)s in {} is now fixed as {}", entry.key, +system.nodename));
        return std::string{system.nodename};
    }
    if (!name.empty()) return failure("%({})s is not known here; write %% for a percent sign", name);
    if (!options().to_run) return failure(R"("%s" is not of the form %(name)s; write %% for a percent sign)");
    warn(entry.key,
         fmt::format("%s in {} stays as it is, where supervisord puts a list of all its variables; write %%s",
                     entry.key));
    return std::string{"%s"};
}

Result<std::string> SectionReader::expanded(const Entry& entry, Environment environment) {
    const Expansions values = [&](const std::string& name) { return value_of(entry, name, environment); };
    Result<std::string> once = expand(entry.value, values);
    if (!once || !is_expanded_twice(section_, entry.key)) return once;
    const Result<std::string> twice = expand(*once, values);
    return twice ? twice : once;
}

std::optional<std::string> SectionReader::text(std::string_view key) {
    const Entry* entry = find(key);
    if (entry == nullptr) return std::nullopt;
    Result<std::string> value = expanded(*entry, Environment::at_run_time);
    return value ? std::move(*value) : resolved_text(key);
}

std::optional<std::string> SectionReader::variable_text(std::string_view key) {
    std::optional<std::string> value = text(key);
    return value && has_variable(*value) ? value : std::nullopt;
}

std::optional<std::string> SectionReader::resolved_text(std::string_view key) {
    const Entry* entry = find(key);
    if (entry == nullptr) return std::nullopt;
    Result<std::string> value = expanded(*entry, Environment::at_import);
    if (value) return std::move(*value);
    refuse(key, value.error().message);
    return std::nullopt;
}

Variables SectionReader::variables(std::string_view key) {
    const std::string value = text(key).value_or("");
    Result<Variables> pairs = split_variables(value);
    // A variable may hold a name, or whole pairs.
    if (!pairs && has_reference(value)) pairs = split_variables(resolved_text(key).value_or(""));
    if (pairs) return *pairs;
    refuse(key, pairs.error().message);
    return {};
}

std::optional<bool> SectionReader::flag(std::string_view key) {
    const std::optional<std::string> value = resolved_text(key);
    if (value && !parse_flag(*value)) refuse(key, fmt::format(R"("{}" is neither true nor false)", *value));
    return parse_flag(value.value_or(""));
}

std::optional<int64_t> SectionReader::number(std::string_view key, int64_t least, int64_t most, int base) {
    const std::optional<std::string> value = resolved_text(key);
    if (!value) return std::nullopt;
    const std::optional<int64_t> parsed = parse_integer(*value, base);
    if (parsed && *parsed >= least && *parsed <= most) return parsed;
    refuse(key, base == 8 ? fmt::format(R"("{}" is not an octal number up to {:o})", *value, most)
                          : fmt::format(R"("{}" is not a whole number from {} to {})", *value, least, most));
    return std::nullopt;
}

std::optional<int64_t> SectionReader::clamped(std::string_view key, int64_t least, int64_t most) {
    const std::optional<std::string> value = resolved_text(key);
    if (!value) return std::nullopt;
    if (const std::optional<int64_t> parsed = parse_integer(*value)) return std::clamp(*parsed, least, most);
    refuse(key, fmt::format(R"("{}" is not a whole number)", *value));
    return std::nullopt;
}

std::optional<uint64_t> SectionReader::bytes(std::string_view key) {
    const std::optional<std::string> value = resolved_text(key);
    if (!value) return std::nullopt;
    const std::string size = keyword_form(*value);
    const int shift = size.ends_with("kb") ? 10 : size.ends_with("mb") ? 20 : size.ends_with("gb") ? 30 : 0;
    const std::string_view digits = trim(*value).substr(0, trim(*value).size() - (shift == 0 ? 0 : 2));
    if (const std::optional<int64_t> count = parse_integer(digits))
        return static_cast<uint64_t>(std::clamp<int64_t>(*count, 0, INT64_MAX >> shift)) << shift;
    refuse(key, fmt::format(R"("{}" is not a size such as 50MB)", *value));
    return std::nullopt;
}

void SectionReader::warn(std::string_view key, std::string_view text) {
    builder_.warn(table_, location_of(key), text);
}

void SectionReader::warn_left_out(std::string_view key, std::string_view reason) {
    const Entry* entry = find(key);
    if (entry == nullptr) return;
    warn(key, fmt::format("{} = {} is left out: {}", entry->key, entry->value, reason));
}

void SectionReader::refuse_if_run(std::string_view key, std::string_view cause) {
    if (options().to_run) refuse(key, cause);
}

void SectionReader::refuse(std::string_view key, std::string_view cause) {
    builder_.fail(location_of(key), fmt::format("{} in {}: {}", key, section_.title(), cause));
}

}  // namespace supd::importer
