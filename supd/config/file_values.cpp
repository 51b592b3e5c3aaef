#include "file_values.hpp"

#include "key.hpp"

namespace supd::config {
namespace {

constexpr Key<std::string> secret_keys[] = {
    {"file", "The file that holds the value. It is read at each start.", "'password.txt'", schema::text,
     [](const Value& v, std::string& path) { path = v.path(); }},
};

constexpr Key<spec::EnvFile> env_file_keys[] = {
    {"path",
     "The dotenv file.",
     {"'other.env'", "path = 'app.env'"},
     schema::text,
     [](const Value& v, spec::EnvFile& file) { file.path = v.path(); }},
    {"optional",
     "The worker starts even if the file does not exist.",
     {"true", "path = 'app.env'"},
     schema::boolean,
     [](const Value& v, spec::EnvFile& file) { file.optional = v.boolean(); }},
};

constexpr Key<spec::Directory> directory_keys[] = {
    {"path",
     "The directory.",
     {"'cache'", "path = 'data'"},
     schema::text,
     [](const Value& v, spec::Directory& directory) { directory.path = v.path(); }},
    {"mode",
     R"(Its mode. Default: "755" for a new one.)",
     {"'2770'", "path = 'data'"},
     schema::text,
     [](const Value& v, spec::Directory& directory) { directory.mode = v.mode(07777); }},
};

// Reads a path, or a table that has one.
template <typename Entry, typename Keys>
Entry read_entry(const Value& item, const Keys& keys) {
    if (!item.is(TomlNode::Type::table)) return {item.path()};
    Entry entry;
    if (read_table(item, keys, entry) && entry.path.empty())
        item.refuse(fmt::format(R"(this entry of {} has no path; add path = "...")", item.name()));
    return entry;
}

template <typename Keys>
schema::Type entries_schema(const Keys& keys) {
    return schema::array_of(schema::either(schema::text(), table_schema(keys)));
}

}  // namespace

void read_variables(const Value& value, spec::ExecContext& exec_context) {
    if (!value.is(TomlNode::Type::table)) value.expected(R"(a table such as { PORT = "8080" })");
    value.each_member([&](const Value& variable) {
        const std::string name{variable.name()};
        if (name.empty() || name.find_first_of(std::string_view{"=\0", 2}) != std::string::npos) {
            variable.refuse_key(
                fmt::format(R"("{}" cannot name a variable; use a name without "=" or NUL)", name));
        }
        exec_context.env.erase(name);
        exec_context.secrets.erase(name);
        if (!variable.is(TomlNode::Type::table)) {
            exec_context.env[name] = variable.scalar_with_references();
        } else if (variable.node().find("file")) {
            read_table(variable, secret_keys, exec_context.secrets[name]);
        } else {
            variable.refuse(fmt::format(
                R"({} takes text in quotes, or {{ file = "path" }}; a name with a dot needs quotes too)",
                name));
        }
    });
}

schema::Type variables_schema() {
    return schema::table_of(schema::either(schema::scalar(), table_schema(secret_keys)));
}

std::vector<spec::EnvFile> read_env_files(const Value& value) {
    if (value.is(TomlNode::Type::string)) return {{.path = value.path(), .follows_any_link = true}};
    std::vector<spec::EnvFile> files;
    value.each_item(
        R"(a path, or an array such as ["app.env", { path = "local.env", optional = true }])",
        [&](const Value& item) { files.push_back(read_entry<spec::EnvFile>(item, env_file_keys)); });
    return files;
}

std::vector<spec::EnvFile> read_daemon_env_files(const Value& value) {
    std::vector<spec::EnvFile> files = read_env_files(value);
    for (spec::EnvFile& file : files) {
        if (spec::varies_by_instance(file.path))
            value.refuse(
                "this env_file is for the whole tree, so it cannot use ${instance:id}; move it to a worker");
        file.follows_any_link = false;
    }
    return files;
}

schema::Type env_files_schema() { return schema::either(schema::text(), entries_schema(env_file_keys)); }

std::vector<spec::Directory> read_directories(const Value& value) {
    std::vector<spec::Directory> directories;
    value.each_item(
        R"(an array such as ["/run/app", { path = "data", mode = "700" }])", [&](const Value& item) {
            auto directory = read_entry<spec::Directory>(item, directory_keys);
            if (directory.path.empty()) return;  // it has had its error
            directory.path.resize(directory.path.find_last_not_of('/') + 1);
            if (directory.path.empty())
                item.refuse("directories cannot give away /, the top of the file system; name one below it");
            if (std::ranges::count(directories, directory.path, &spec::Directory::path) > 0)
                item.refuse("directories has this path twice; remove one");
            directories.push_back(std::move(directory));
        });
    return directories;
}

schema::Type directories_schema() { return entries_schema(directory_keys); }

}  // namespace supd::config
