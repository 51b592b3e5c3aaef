// Tries the example of every row of the key tables, so a new key is tested with no edit here.

#include <nlohmann/json.hpp>
#include <regex>
#include <set>

#include "helpers.hpp"
#include "sources.hpp"
#include "supd/config/show.hpp"
#include "supd/snapshot/spec.hpp"
#include "supd/spec/diff.hpp"

namespace supd::config::test {
namespace {

using Json = nlohmann::json;

// One key, and two tree files that differ only in it.
struct KeyCase {
    Strings path;  // such as {"worker", "health", "interval"}
    std::string_view help;
    std::string without;
    std::string with;

    std::string name() const { return join(path, "."); }
};

// Makes a whole tree file around one TOML value.
using MakeFile = std::function<std::string(const std::string& value)>;

using Members = std::map<std::string, std::string>;

Members members_in(std::string_view lines) {
    Members members;
    for (const std::string_view line : split(lines, '\n')) {
        const size_t equals = line.find('=');
        if (!line.empty()) members.emplace(trim(line.substr(0, equals)), trim(line.substr(equals + 1)));
    }
    return members;
}

std::string inline_table(const Members& members) {
    Strings assignments;
    for (const auto& [key, value] : members) assignments.push_back(fmt::format("{} = {}", key, value));
    return "{ " + join(assignments, ", ") + " }";
}

// Adds a case for each key within a value of this type. `without` is the file that lacks the value.
void add_cases(std::vector<KeyCase>& cases, const schema::Type& type, const Strings& path,
               const MakeFile& make_file, const std::string& without) {
    const auto in_array = [&](const std::string& value) { return make_file("[" + value + "]"); };
    const auto in_table = [&](const std::string& value) { return make_file("{ app = " + value + " }"); };
    for (const schema::Type& each : type.any_of) add_cases(cases, each, path, make_file, without);
    if (type.items) add_cases(cases, *type.items, path, in_array, without);
    if (type.values) add_cases(cases, *type.values, path, in_table, without);
    for (const schema::Property& key : type.properties) {
        Members context = members_in(key.example.context);
        if (path == Strings{"supervisor"} && find_key(process_keys(), key.name)) context["file"] = "'a.toml'";
        const auto with_key = [&](const std::string& value) {
            Members members = context;
            members[std::string{key.name}] = value;
            return make_file(inline_table(members));
        };
        KeyCase one{path, key.help, context.empty() ? without : make_file(inline_table(context)),
                    with_key(std::string{key.example.value})};
        one.path.emplace_back(key.name);
        cases.push_back(one);
        add_cases(cases, key.type, one.path, with_key, one.without);
    }
}

// The child under test is `app`, and an example may name the worker `db`.
std::vector<KeyCase> all_key_cases() {
    std::vector<KeyCase> cases;
    for (const schema::Property& section : file_schema().properties) {
        if (section.name == "defaults") continue;  // it has a worker's keys
        const bool by_name = section.type.values != nullptr;
        const auto make_file = [&](const std::string& table) {
            return fmt::format(
                "defaults.command = 'true'\n"
                "supervisor.root.auto_shutdown = 'any_significant'\n"
                "worker.db = {{}}\n"
                "{}{} = {}\n",
                section.name, by_name ? ".app" : "", table);
        };
        add_cases(cases, by_name ? *section.type.values : section.type, {std::string{section.name}},
                  make_file, make_file("{}"));
    }
    return cases;
}

// Compares through the pointers of a tree.
template <typename T>
bool deeply_equal(const T& a, const T& b) {
    if constexpr (requires { a.get(); }) {
        return a && b ? deeply_equal(*a, *b) : a == b;
    } else if constexpr (std::same_as<T, std::vector<spec::ChildPtr>>) {
        return std::equal(a.begin(), a.end(), b.begin(), b.end(), deeply_equal<spec::ChildPtr>);
    } else if constexpr (HasFields<T>) {
        bool equal = true;
        for_each_field_pair(a, b,
                            [&](std::string_view, auto& x, auto& y) { equal = equal && deeply_equal(x, y); });
        return equal;
    } else {
        return a == b;
    }
}

// The daemon's env files are read with the tree file.
spec::Tree tree_beside_env_files(std::string_view text) {
    static const Directory directory;
    for (const char* name : {"app.env", "other.env"}) directory.write(name, "A=1\n");
    return tree_in(parse(text, directory / "supd.toml"));
}

std::string project_file(const std::string& path) {
    const Result<std::string> text = read_file(SOURCE_DIR "/" + path, 1 << 20);
    REQUIRE(text);
    return *text;
}

Json json_of(const TomlNode& node) {
    if (node.type == TomlNode::Type::string) return node.text;
    if (node.type != TomlNode::Type::table && node.type != TomlNode::Type::array)
        return Json::parse(node.text);
    Json json = node.type == TomlNode::Type::table ? Json::object() : Json::array();
    for (const TomlNode& child : node.children)
        (json.is_array() ? json.emplace_back() : json[child.key]) = json_of(child);
    return json;
}

// Knows the keywords of JSON Schema that decide which keys and types a file may have.
bool is_valid(const Json& value, const Json& rule, const Json& whole) {
    if (rule.is_boolean()) return rule.get<bool>();
    if (rule.contains("$ref"))
        return is_valid(value, whole.at(Json::json_pointer{rule["$ref"].get<std::string>().substr(1)}),
                        whole);
    if (rule.contains("anyOf"))
        return std::ranges::any_of(rule["anyOf"],
                                   [&](const Json& each) { return is_valid(value, each, whole); });
    if (rule.contains("const")) return value == rule["const"];
    if (rule.contains("enum")) return std::ranges::count(rule["enum"], value) > 0;
    // Iterating over a single name visits that name.
    const Json& types = rule.at("type");
    const bool has_type = std::any_of(types.begin(), types.end(), [&](const Json& type) {
        return type == value.type_name() || (type == "integer" && value.is_number_integer());
    });
    if (!has_type) return false;
    if (rule.contains("pattern"))
        return std::regex_search(value.get<std::string>(), std::regex{rule["pattern"].get<std::string>()});
    if (!value.is_structured()) return true;
    for (const auto& member : value.items()) {
        const bool is_listed = rule.contains("properties") && rule["properties"].contains(member.key());
        const Json& inner = is_listed ? rule["properties"][member.key()]
                                      : rule.at(value.is_array() ? "items" : "additionalProperties");
        if (!is_valid(member.value(), inner, whole)) return false;
    }
    return true;
}

bool has_word(std::string_view text, const std::string& word) {
    const auto is_in_word = [&](size_t at) {
        return at < text.size() &&
               (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
    };
    for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
        if (!is_in_word(at - 1) && !is_in_word(at + word.size())) return true;
    }
    return false;
}

bool has_word_as_code(std::string_view markdown, const std::string& word) {
    const std::vector<std::string_view> pieces = split(markdown, '`');
    for (size_t index = 1; index < pieces.size(); index += 2) {
        if (has_word(pieces[index], word)) return true;
    }
    return false;
}

// The table rows and paragraphs below each "## " heading, by its keyword form. Those above the first are at
// "".
std::map<std::string, Strings> blocks_by_heading(const std::string& markdown) {
    std::map<std::string, Strings> sections;
    Strings* blocks = &sections[""];
    for (const std::string_view line : split(markdown, '\n')) {
        if (line.starts_with("## ")) blocks = &sections[keyword_form(line.substr(3))];
        if (blocks->empty() || line.empty() || line.starts_with('|')) blocks->emplace_back();
        blocks->back().append(line).append("\n");
    }
    return sections;
}

bool has_row_for(const Strings& blocks, const std::string& key) {
    return std::ranges::any_of(blocks, [&](const std::string& block) {
        return block.starts_with('|') && has_word_as_code(split(block, '|').at(1), key);
    });
}

}  // namespace

TEST_CASE("the cases reach the keys of every table, however deep") {
    std::set<std::string> names;
    for (const KeyCase& key : all_key_cases()) names.insert(key.name());
    for (const char* name : {"worker.nice", "worker.ready.tcp", "worker.limits.nofile.soft",
                             "supervisor.user", "supervisor.backoff.min", "daemon.cgroup"}) {
        CHECK_MESSAGE(names.contains(name), std::string{name});
    }
}

TEST_CASE("every key changes the spec, survives a snapshot, and shows in a reload's diff") {
    for (const KeyCase& key : all_key_cases()) {
        INFO(key.name(), ", in this file:\n", key.with);
        const spec::Tree before = tree_beside_env_files(key.without);
        spec::Tree after = tree_beside_env_files(key.with);
        CHECK_MESSAGE(!deeply_equal(before, after), "the example changes no field of the spec");

        spec::Tree loaded;
        REQUIRE(snapshot::load(snapshot::save(after), loaded));
        CHECK_MESSAGE(deeply_equal(loaded, after), "a snapshot loses the key");

        const std::vector<spec::Change> changes = spec::diff(*before.root, *after.root);
        const bool is_shown = !changes.empty() || !spec::diff(before.daemon, after.daemon).empty();
        CHECK_MESSAGE(is_shown, "a reload does not notice the key");
        for (const spec::Change& change : changes) {
            if (change.kind != spec::Change::Kind::restart) continue;
            CHECK_MESSAGE(has_word(change.text, key.path.at(1)), change.text,
                          ": give the field its key's name, or add it to key_of_field in supd/spec/diff.cpp");
        }
    }
}

TEST_CASE("every key survives show") {
    for (const KeyCase& key : all_key_cases()) {
        if (key.path.front() == "daemon") continue;
        const spec::Tree tree = tree_of(key.with);
        std::string shown;
        spec::walk(*tree.root, [&](const spec::Child& child) { shown += to_toml(child); });
        INFO(key.name(), ", in this file:\n", key.with, "which is shown as:\n", shown);
        const Loaded loaded = parse(shown, "/elsewhere/supd.toml");
        CHECK_MESSAGE(loaded.tree, loaded.report, "teach supd/config/show.cpp to write the key");
        if (loaded.tree) CHECK_MESSAGE(deeply_equal(loaded.tree->root, tree.root), "show loses the key");
    }
}

TEST_CASE("etc/supd.schema.json is current, and allows every key's example") {
    const std::string text = project_file("etc/supd.schema.json");
    const bool is_current = text == json_schema();
    REQUIRE_MESSAGE(is_current, "run: supd --schema > etc/supd.schema.json");
    const Json whole = Json::parse(text);
    const auto allows = [&](const std::string& file) {
        Diagnostics diagnostics;
        const std::optional<TomlNode> document = parse_document(diagnostics.add_file("", file), diagnostics);
        return document && is_valid(json_of(*document), whole, whole);
    };
    for (const KeyCase& key : all_key_cases()) {
        CHECK_MESSAGE(allows(key.with), "the schema type of ", key.name(), " does not allow:\n", key.with);
    }
    for (const schema::Property& key : file_schema().properties) {
        CHECK_MESSAGE(allows(fmt::format("{} = {}", key.name, key.example.value)), std::string{key.name});
    }
    CHECK(!allows("worker.app.colour = 'red'"));
    CHECK(!allows("worker.app.nice = 'very'"));
}

TEST_CASE("every key is in docs/tree-file.md") {
    std::map<std::string, Strings> sections = blocks_by_heading(project_file("docs/tree-file.md"));
    for (const schema::Property& key : file_schema().properties) {
        CHECK_MESSAGE(has_row_for(sections[""], std::string{key.name}), std::string{key.name}, " has no row");
    }
    // A row that several tables share, as `output` and `stderr` do, needs to be described only once.
    const std::vector<KeyCase> cases = all_key_cases();
    std::set<std::pair<std::string, std::string_view>> described;
    for (const KeyCase& key : cases) {
        const Strings& blocks = sections[key.path.front() + " keys"];
        const auto names_it_with_its_parent = [&](const std::string& block) {
            return has_word(block, key.path.at(1)) && has_word_as_code(block, key.path.back());
        };
        if (key.path.size() == 2 ? has_row_for(blocks, key.path.back())
                                 : std::ranges::any_of(blocks, names_it_with_its_parent)) {
            described.emplace(key.path.back(), key.help);
        }
    }
    for (const KeyCase& key : cases) {
        CHECK_MESSAGE(described.contains({key.path.back(), key.help}), key.name(), " is missing below the \"",
                      key.path.front(),
                      " keys\" heading. A key needs a table row; a nested key needs a "
                      "mention, as code, in a row or paragraph that names its parent");
    }
}

}  // namespace supd::config::test
