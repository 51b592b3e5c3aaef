#pragma once

#include <deque>
#include <set>

#include "supd/base/result.hpp"
#include "toml_text.hpp"

namespace supd::importer {

struct Table {
    std::string kind;  // "worker", "supervisor" or "defaults"; with none, the lines stand alone
    std::string name;
    std::string lines;

    // `value` is TOML.
    void set(std::string_view key, std::string_view value, std::string_view remark = "");
    void set_env(const Variables& variables);
    void comment(std::string_view text);
};

// The tree file in the making, and what there is to say about it.
class TreeFileBuilder {
public:
    Table& add(std::string kind, std::string name = "");

    // Gives `table` the free and legal name that is nearest to `wanted`, with a warning if they differ.
    void name(Table& table, const std::string& wanted, const std::string& location);
    bool is_taken(const std::string& name) const { return names_.contains(name); }

    // The same words about the same place are said once. A warning is also a comment in `table`.
    void warn(Table& table, const std::string& location, std::string_view text);
    void fail(const std::string& location, std::string_view text);
    void fail(const Error& error);  // which names its place

    std::string text() const;
    const std::vector<std::string>& warnings() const { return warnings_; }
    const std::vector<std::string>& errors() const { return errors_; }

private:
    std::deque<Table> tables_;
    std::set<std::string> names_{"root"};
    std::set<std::string> reported_;
    std::vector<std::string> warnings_;
    std::vector<std::string> errors_;
};

}  // namespace supd::importer
