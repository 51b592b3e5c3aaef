// A supervisord.conf and a Procfile: as `supctl import` prints them, and as supd runs them.

#include <array>
#include <cstdio>
#include <filesystem>
#include <set>

#include "../../supd/import/value_syntax.hpp"
#include "promises.hpp"
#include "supd/base/text.hpp"
#include "supd/base/words.hpp"
#include "supd/import/event_types.hpp"
#include "supd/import/import.hpp"
#include "supd/import/process_list.hpp"
#include "supd/spec/diff.hpp"
#include "takers.hpp"

namespace supd::fuzz {
namespace {

void add_processes(const spec::Child& supervisor, std::multiset<std::string>& names) {
    for (const spec::ChildPtr& child : supervisor.supervisor->children) {
        if (child->supervisor) add_processes(*child, names);
        if (child->worker) names.insert(importer::process_of(child->name, supervisor.name).full());
    }
}

Result<std::string> expanded(std::string_view text) {
    return importer::expand(text, [](const std::string& name) -> Result<std::string> { return name; });
}

// Python's % agrees with printf, except for a precision, and for a sign on an unsigned number.
void check_number_layout(std::string_view text) {
    if (!text.starts_with("%(")) return;
    text.remove_prefix(2);
    const std::string name{take_until(text, ')')};
    const std::optional<int> number = parse_number<int>(name);
    const size_t flags = text.find_first_not_of(text.ends_with('d') ? "0- +" : "#0-");
    if (!number || std::to_string(*number) != name || text.empty() ||
        text.find_first_not_of("0123456789", flags) != text.size() - 1)
        return;
    if (!text.ends_with('d') && (*number <= 0 || (!text.ends_with('x') && !text.ends_with('X')))) return;
    const Result<std::string> ours = expanded(fmt::format("%({}){}", name, text));
    if (!ours) return;
    std::array<char, 300> printed{};
    std::snprintf(printed.data(), printed.size(), fmt::format("%{}", text).c_str(), *number);
    promise(*ours == printed.data(), "a number is laid out as by printf", *ours);
}

void check_words(std::string_view text) {
    const Result<Words> found = split_words(text);
    if (!found) return check_message(found.error().message);
    std::string quoted;
    for (const std::string& word : found->words) quoted += shell_quote(word) + " ";
    const Result<Words> again = split_words(quoted);
    promise(again && again->words == found->words, "words are the same once quoted", quoted);
}

}  // namespace

bool take_import(std::string_view input) {
    write_file("first", without_second_file(input));
    const Result<importer::Imported> imported = importer::import_file("first");
    if (!imported) return refused(imported.error().message);
    for (const std::string& warning : imported->warnings) check_message(warning);
    check_message(imported->tree_file);
    promise(imported->origins.size() == split(imported->tree_file, '\n').size(), "each line has an origin");
    const config::Loaded loaded = config::parse(imported->tree_file);
    return check_loaded(loaded);
}

bool take_supervisord(std::string_view input) {
    write_file("first", without_second_file(input));
    const config::Loaded loaded = config::load("first", {.mode = {.as_supervisord = true}});
    if (!check_loaded(loaded)) return false;
    const auto listed = importer::list_processes("first");
    if (!listed) return refused(listed.error().message);
    std::multiset<std::string> in_file;
    for (const importer::ListedProcess& process : *listed) in_file.insert(process.name.full());
    std::multiset<std::string> in_tree;
    add_processes(*loaded.tree->root, in_tree);
    promise(in_tree == in_file, "supervisorctl finds the file's processes in the tree");
    return true;
}

// What follows a form feed is its .env.
bool take_procfile(std::string_view input) {
    const std::string text{take_until(input, '\f')};
    write_file(".env", input);
    const bool dev = text.size() % 2 == 0;
    const config::Loaded run = config::parse(text, "Procfile", {.mode = {.dev = dev}});
    if (!check_loaded(run)) return false;
    if (text.find('[') != std::string::npos) return true;  // it may be another kind of file

    const auto imported = importer::translate(
        "Procfile", text, {.tree_directory = std::filesystem::current_path(), .dev = dev});
    if (!imported) return refused(imported.error().message);
    const config::Loaded printed = config::parse(imported->tree_file, "supd.toml", {.mode = {.dev = dev}});
    promise(printed.tree && spec::diff(*run.tree->root, *printed.tree->root).empty(),
            "a Procfile runs as its import does", printed.report);
    return true;
}

// The input is tried as each kind of value in a supervisord.conf. Each %(NAME)s stands for its own name.
bool take_expansion(std::string_view input) {
    if (has_nul(input)) return false;
    check_number_layout(input);
    check_words(input);
    if (const auto plain = parse_number<int64_t>(input); plain && *plain != INT64_MIN)
        promise(importer::parse_integer(input) == plain, "a plain number is read as it stands");
    if (const auto types = importer::parse_event_types(input)) {
        const auto again = importer::parse_event_types(join(*types, ","));
        promise(again && *again == *types, "event types are the same once listed");
    }
    if (const auto variables = importer::split_variables(input)) {
        std::set<std::string> names;
        for (const auto& [name, value] : *variables)
            promise(!name.empty() && names.insert(name).second, "each variable is set once", name);
    }
    std::string doubled;
    for (const char letter : input) doubled.append(letter == '%' ? 2 : 1, letter);
    const Result<std::string> literal = expanded(doubled);
    promise(literal && *literal == input, "%% stands for a percent sign");
    // The report of the file makes this error safe for a terminal.
    const Result<std::string> text = expanded(input);
    return text || refused(printable(text.error().message));
}

}  // namespace supd::fuzz
