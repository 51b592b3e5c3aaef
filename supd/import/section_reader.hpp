#pragma once

#include <map>
#include <optional>

#include "ini.hpp"
#include "tree_file_builder.hpp"

namespace supd::importer {

// Reads the values of one supervisord section for one table. A bad value is reported, and reads as absent.
class SectionReader {
public:
    SectionReader(Ini& ini, Section& section, TreeFileBuilder& builder, Table& table);

    const Options& options() const { return builder_.options(); }
    const Section& section() const { return section_; }

    // What %(name)s stands for. Any other ENV_ name is left for supd to fill in.
    void define(const std::string& name, std::string value) { names_[name] = std::move(value); }
    void define_env(const Variables& variables);

    // The value before %(name)s is expanded, from the section or else from [DEFAULT].
    std::string_view raw_value(std::string_view key);

    std::optional<std::string> text(std::string_view key);
    Variables variables(std::string_view key);

    // These values are needed during the import, so they take %(ENV_name)s from supctl's environment, with a
    // warning.
    std::optional<std::string> resolved_text(std::string_view key);
    std::optional<bool> flag(std::string_view key);
    std::optional<int64_t> number(std::string_view key, int64_t least, int64_t most, int base = 10);
    std::optional<uint64_t> bytes(std::string_view key);

    void warn(std::string_view key, std::string_view text);
    void warn_left_out(std::string_view key, std::string_view reason);  // does nothing if the key is absent
    void warn_unread_keys();
    void refuse(std::string_view key, std::string_view cause);

private:
    enum class Environment : uint8_t { at_run_time, at_import };

    Entry* find(std::string_view key);
    std::string location_of(std::string_view key);
    std::optional<std::string> expanded(std::string_view key, Environment environment);
    Result<std::string> value_of(const Entry& entry, const std::string& name, Environment environment);

    Section& section_;
    Section* fallback_;
    TreeFileBuilder& builder_;
    Table& table_;
    std::map<std::string, std::string> names_;
};

std::optional<bool> parse_flag(std::string_view text);

// "key = value", with the value of a password hidden.
std::string describe_entry(const Entry& entry);

}  // namespace supd::importer
