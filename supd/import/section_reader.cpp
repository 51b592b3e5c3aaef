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

}  // namespace

std::optional<bool> parse_flag(std::string_view text) {
    const std::string word = keyword_form(text);
    if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
    if (word == "false" || word == "no" || word == "off" || word == "0") return false;
    return std::nullopt;
}

std::string describe_entry(const Entry& entry) {
    return fmt::format("{} = {}", entry.key, entry.key == "password" ? "(not shown)" : entry.value);
}

SectionReader::SectionReader(Ini& ini, Section& section, TreeFileBuilder& builder, Table& table)
    : section_(section), fallback_(ini.find("DEFAULT")), builder_(builder), table_(table) {
    section.handled = true;
}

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

Result<std::string> SectionReader::value_of(const Entry& entry, const std::string& name,
                                            Environment environment) {
    const auto defined = names_.find(name);
    const bool is_defined = defined != names_.end();
    if (is_defined && (environment == Environment::at_run_time || !has_reference(defined->second))) {
        return defined->second;
    }
    if (name == "here") return entry.directory;
    if (name == "host_node_name") {
        utsname system{};
        ::uname(&system);
        warn(entry.key,
             fmt::format("%(host_node_name)s in {} is now fixed as {}", entry.key, +system.nodename));
        return std::string{system.nodename};
    }
    if (!name.starts_with("ENV_") || !is_variable_name(name.substr(4))) {
        return failure("%({})s is not known here", name);
    }
    if (is_defined) return failure("%({})s depends on the environment; write its value here", name);
    const std::string variable = name.substr(4);
    const char* value = std::getenv(variable.c_str());
    if (environment == Environment::at_run_time) {
        if (value == nullptr)
            warn(entry.key, variable + " is not set here; supd needs it in its environment");
        return reference("env:" + variable);
    }
    if (value == nullptr) return failure("{0} is not set; run supctl import with {0}=VALUE", variable);
    warn(entry.key, fmt::format("{} is now fixed, with {}={}", describe_entry(entry), variable, value));
    return std::string{value};
}

std::optional<std::string> SectionReader::expanded(std::string_view key, Environment environment) {
    Entry* entry = find(key);
    if (entry == nullptr) return std::nullopt;
    entry->handled = true;
    auto value =
        expand(entry->value, [&](const std::string& name) { return value_of(*entry, name, environment); });
    if (value) return std::move(*value);
    refuse(key, value.error().message);
    return std::nullopt;
}

std::optional<std::string> SectionReader::text(std::string_view key) {
    return expanded(key, Environment::at_run_time);
}

std::optional<std::string> SectionReader::resolved_text(std::string_view key) {
    return expanded(key, Environment::at_import);
}

Variables SectionReader::variables(std::string_view key) {
    const Result<Variables> pairs = split_variables(text(key).value_or(""));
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
    const std::optional<int64_t> parsed = parse_number<int64_t>(*value, base);
    if (parsed && *parsed >= least && *parsed <= most) return parsed;
    refuse(key, base == 8 ? fmt::format(R"("{}" is not an octal number up to {:o})", *value, most)
                          : fmt::format(R"("{}" is not a whole number from {} to {})", *value, least, most));
    return std::nullopt;
}

std::optional<uint64_t> SectionReader::bytes(std::string_view key) {
    const std::optional<std::string> value = resolved_text(key);
    if (!value) return std::nullopt;
    const std::string size = keyword_form(*value);
    const int shift = size.ends_with("kb") ? 10 : size.ends_with("mb") ? 20 : size.ends_with("gb") ? 30 : 0;
    const auto count = parse_number<uint64_t>(trim(size.substr(0, size.size() - (shift == 0 ? 0 : 2))));
    if (count && *count <= uint64_t{INT64_MAX} >> shift) return *count << shift;
    refuse(key, fmt::format(R"("{}" is not a size such as 50MB)", *value));
    return std::nullopt;
}

void SectionReader::warn(std::string_view key, std::string_view text) {
    builder_.warn(table_, location_of(key), text);
}

void SectionReader::warn_left_out(std::string_view key, std::string_view reason) {
    Entry* entry = find(key);
    if (entry == nullptr) return;
    entry->handled = true;
    warn(key, fmt::format("{} is left out: {}", describe_entry(*entry), reason));
}

void SectionReader::warn_unread_keys() {
    for (const Entry& entry : section_.entries) {
        if (!entry.handled) warn_left_out(entry.key, "supd has no such setting");
    }
}

void SectionReader::refuse(std::string_view key, std::string_view cause) {
    builder_.fail(location_of(key), fmt::format("{} in {}: {}", key, section_.title(), cause));
}

}  // namespace supd::importer
