#pragma once

#include <deque>
#include <set>

#include "supd/base/result.hpp"
#include "supd/import/import.hpp"
#include "value_syntax.hpp"

namespace supd::importer {

struct Line {
    std::string key;  // empty for a comment
    std::string text;
};

struct Table {
    std::string kind;  // "worker", "daemon" and so on; with none, the lines stand alone
    std::string name;
    std::vector<Line> lines;
    std::string location;  // of what it is made from, once it has a name

    // `value` is TOML. It replaces an earlier value of the key.
    void set(std::string_view key, std::string_view value, std::string_view remark = "");
    void set_env(const Variables& variables);
    void comment(std::string_view text);
};

// Collects the tables of the new tree file, and the warnings and errors of the import.
class TreeFileBuilder {
public:
    explicit TreeFileBuilder(Options options) : options_(std::move(options)) {}

    const Options& options() const { return options_; }

    Table& add(std::string kind, std::string name = "");
    Table& find_or_add(const std::string& kind);

    // Gives `table` the free and legal name that is nearest to `wanted`, with a warning if they differ.
    void name(Table& table, const std::string& wanted, const std::string& location);

    // Where every worker has a key, and most have the same value, moves that value to `defaults`.
    void move_common_keys(Table& defaults);

    void add_include(std::string pattern) { includes_.push_back(std::move(pattern)); }

    // A `location` is "FILE:LINE". Repeated messages are dropped. A warning also becomes a comment in
    // `table`.
    void warn(Table& table, const std::string& location, std::string_view text);
    void fail(const std::string& location, std::string_view text);
    void fail(const Error& error);  // its message has the location already

    Imported result() const;
    const std::vector<std::string>& errors() const { return errors_; }

    ProcessSettings process;

private:
    Options options_;
    std::deque<Table> tables_;
    std::set<std::string> names_{"root"};
    std::set<std::string> reported_;
    std::vector<std::string> warnings_;
    std::vector<std::string> errors_;
    std::vector<std::string> includes_;
};

}  // namespace supd::importer
