#pragma once

#include <map>
#include <optional>

#include "ini.hpp"
#include "tree_file_builder.hpp"

namespace supd::importer {

inline constexpr std::string_view tree_directory_reference = "env:SUPD_TREE_DIR";

// Reads the values of one supervisord section for one table. A bad value is reported, and reads as absent.
class SectionReader {
public:
    SectionReader(Ini& ini, Section& section, TreeFileBuilder& builder, Table& table);

    const Options& options() const { return builder_.options(); }
    const Section& section() const { return section_; }

    // What %(name)s stands for. Any other ENV_ name is a variable of the environment. For `supctl import`
    // that becomes a reference, which supd fills in.
    void define(const std::string& name, std::string value) { names_[name] = std::move(value); }
    void define_env(const Variables& variables);

    // The value before %(name)s is expanded, from the section or else from [DEFAULT].
    std::string_view raw_value(std::string_view key);
    bool has(std::string_view key) { return find(key) != nullptr; }
    std::string location_of(std::string_view key);

    std::optional<std::string> text(std::string_view key);
    std::optional<std::string> variable_text(
        std::string_view key);  // the same, but only if it has a variable
    Variables variables(std::string_view key);

    // These values are needed during the import, so they take %(ENV_name)s from supctl's environment, with a
    // warning.
    std::optional<std::string> resolved_text(std::string_view key);
    std::optional<bool> flag(std::string_view key);
    std::optional<int64_t> number(std::string_view key, int64_t least, int64_t most, int base = 10);
    std::optional<int64_t> clamped(std::string_view key, int64_t least, int64_t most);
    std::optional<uint64_t> bytes(std::string_view key);

    void warn(std::string_view key, std::string_view text);
    void warn_left_out(std::string_view key, std::string_view reason);  // does nothing if the key is absent
    void refuse(std::string_view key, std::string_view cause);
    // For what supervisord refuses, although `supctl import` can tell what it means.
    void refuse_if_run(std::string_view key, std::string_view cause);

private:
    enum class Environment : uint8_t { at_run_time, at_import };

    Entry* find(std::string_view key);
    Result<std::string> expanded(const Entry& entry, Environment environment);
    Result<std::string> value_of(const Entry& entry, const std::string& name, Environment environment);
    Result<std::string> variable(const Entry& entry, const std::string& name, Environment environment);
    Result<std::string> resolved(const Entry& entry, std::string_view text);

    Section& section_;
    Section* fallback_;
    TreeFileBuilder& builder_;
    Table& table_;
    std::map<std::string, std::string> names_;
};

std::optional<bool> parse_flag(std::string_view text);

// Whether the text has a reference to a variable of the user's.
bool has_variable(std::string_view text);

// What follows the tree file's directory in `path`, if `supctl import` should write the path relative to
// that.
std::optional<std::string> below_tree_directory(const Options& options, const std::string& path);

}  // namespace supd::importer
