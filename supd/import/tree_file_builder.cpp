#include "tree_file_builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "supd/base/bounds.hpp"
#include "supd/base/text.hpp"
#include "supd/base/words.hpp"
#include "supd/spec/tree.hpp"

namespace supd::importer {
namespace {

constexpr size_t comment_columns = 108;

// In [defaults] these would surprise whoever adds a worker to the file.
constexpr std::string_view own_keys =
    " command env.SUPERVISOR_GROUP_NAME env.SUPERVISOR_PROCESS_NAME start_at_boot ";

std::string legal_name(std::string name) {
    if (!spec::name_problem(name)) return name;
    name.resize(std::clamp<size_t>(name.size(), 1, bounds::name_bytes / 2));
    const auto is_odd = [](unsigned char byte) { return std::isalnum(byte) == 0; };
    std::replace_if(name.begin(), name.end(), is_odd, '_');
    return name;
}

void put(Table& table, Line line) {
    const auto old = std::ranges::find(table.lines, line.key, &Line::key);
    (old == table.lines.end() ? table.lines.emplace_back() : *old) = std::move(line);
}

}  // namespace

void Table::set(std::string_view key, std::string_view value, std::string_view remark) {
    put(*this,
        {std::string{key}, fmt::format("{} = {}{}{}\n", key, value, remark.empty() ? "" : "  # ", remark)});
}

void Table::set_env(const Variables& variables) {
    for (const auto& [variable, value] : variables) set("env." + toml_key(variable), toml_string(value));
}

void Table::comment(std::string_view text) {
    const std::string shown = printable(text);
    std::string_view rest = shown;
    do {
        const size_t end = rest.size() > comment_columns ? rest.rfind(' ', comment_columns) : rest.size();
        const std::string_view line = rest.substr(0, end);
        lines.push_back({"", line.empty() ? "#\n" : fmt::format("# {}\n", line)});
        rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    } while (!rest.empty());
}

Table& TreeFileBuilder::find_or_add(const std::string& kind) {
    const auto found = std::ranges::find(tables_, kind, &Table::kind);
    return found != tables_.end() ? *found : add(kind);
}

Table& TreeFileBuilder::add(std::string kind, std::string name) {
    return tables_.emplace_back(Table{std::move(kind), std::move(name)});
}

void TreeFileBuilder::name(Table& table, const std::string& wanted, const std::string& location) {
    const std::string legal = legal_name(wanted);
    table.name = legal;
    table.location = location;
    for (size_t number = 2; !names_.insert(table.name).second; ++number) {
        const std::string numbered = fmt::format("{}-{}", legal, number);
        table.name =
            spec::name_problem(numbered) ? fmt::format("{}-{}", legal_name(numbered), number) : numbered;
    }
    if (table.name == wanted) return;
    const std::string cause = spec::name_problem(wanted).value_or("the name is taken");
    warn(table, location, fmt::format(R"("{}" is now named "{}": {})", wanted, table.name, cause));
}

void TreeFileBuilder::move_common_keys(Table& defaults) {
    std::vector<Table*> workers;
    std::map<std::string, size_t> uses_of_key;
    std::map<std::string, size_t> uses_of_text;
    for (Table& table : tables_) {
        if (table.kind != "worker") continue;
        workers.push_back(&table);
        for (const Line& line : table.lines) {
            ++uses_of_key[line.key];
            ++uses_of_text[line.text];
        }
    }
    const auto is_common = [&](const Line& line) {
        return !line.key.empty() && !is_listed(line.key, own_keys) &&
               uses_of_key[line.key] == workers.size() &&
               uses_of_text[line.text] > std::max<size_t>(workers.size() / 2, 1);
    };
    for (Table* worker : workers) {
        for (const Line& line : worker->lines) {
            if (is_common(line)) put(defaults, line);
        }
        std::erase_if(worker->lines, is_common);
    }
    std::stable_partition(defaults.lines.begin(), defaults.lines.end(),
                          [](const Line& line) { return !line.key.starts_with("env."); });
}

void TreeFileBuilder::warn(Table& table, const std::string& location, std::string_view text) {
    std::string line = printable(fmt::format("{}: warning: {}", location, text));
    if (!reported_.insert(line).second) return;
    warnings_.push_back(std::move(line));
    table.comment(fmt::format("Warning: {}", text));
}

void TreeFileBuilder::fail(const std::string& location, std::string_view text) {
    fail(failure("{}: {}", location, text));
}

void TreeFileBuilder::fail(const Error& error) {
    std::string line = printable(error.message);
    if (reported_.insert(line).second) errors_.push_back(std::move(line));
}

Imported TreeFileBuilder::result() const {
    Imported imported{.warnings = warnings_, .includes = includes_, .process = process};
    for (const Table& table : tables_) {
        if (table.lines.empty()) continue;
        const std::string name = table.name.empty() ? "" : "." + toml_key(table.name);
        std::string text = imported.tree_file.empty() ? "" : "\n";
        if (!table.kind.empty()) text += fmt::format("[{}{}]\n", table.kind, name);
        for (const Line& line : table.lines) text += line.text;
        imported.origins.insert(imported.origins.end(), static_cast<size_t>(std::ranges::count(text, '\n')),
                                table.location);
        imported.tree_file += text;
    }
    return imported;
}

}  // namespace supd::importer
