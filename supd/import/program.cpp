#include "program.hpp"

#include <pwd.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>

#include "supd/base/toml_text.hpp"

namespace supd::importer {
namespace {

// This reads the file itself, since the static supctl does not set up the C library's look-ups.
std::optional<std::string> home_of(std::string_view user) {
    const std::unique_ptr<FILE, int (*)(FILE*)> file{std::fopen("/etc/passwd", "re"), std::fclose};
    while (const passwd* entry = file ? ::fgetpwent(file.get()) : nullptr) {
        if (entry->pw_name == user) return entry->pw_dir;
    }
    return std::nullopt;
}

// Expands "~" and "~user".
std::string with_home(const std::string& path) {
    if (!path.starts_with('~')) return path;
    const size_t end = std::min(path.find('/'), path.size());
    const std::optional<std::string> home =
        end == 1 ? reference("env:HOME") : home_of(path.substr(1, end - 1));
    return home ? *home + path.substr(end) : path;
}

}  // namespace

std::string user_of(SectionReader& reader, const GlobalSettings& globals) {
    const std::string user = reader.text("user").value_or("");
    // supervisord changes nothing for the user that it is already, so root keeps its groups.
    const bool stays_root = reader.options().to_run && ::geteuid() == 0 && (user == "root" || user == "0");
    return user.empty() || stays_root ? globals.user : user;
}

void import_umask(SectionReader& reader, Table& table) {
    if (const auto variable = reader.variable_text("umask")) {
        table.set("umask", toml_string(*variable));
    } else if (const auto mask = reader.number("umask", 0, 07777, 8)) {
        table.set("umask", fmt::format(R"("{:03o}")", *mask & 0777));
    }
}

std::string path_from(SectionReader& reader, std::string_view key, const std::string& path,
                      const GlobalSettings& globals) {
    const Options& options = reader.options();
    const bool keeps_tilde =
        key == "command" || (key == "directory" && reader.section().kind != "supervisord");
    std::string whole = keeps_tilde ? path : with_home(path);
    const std::string here = reference(tree_directory_reference);
    if (whole.starts_with(here)) whole.replace(0, here.size(), options.tree_directory);
    if (!whole.starts_with('/') && !whole.starts_with(reference_mark)) {
        if (!globals.directory.empty()) return globals.directory + "/" + whole;
        std::error_code ignored;
        whole = std::filesystem::absolute(whole, ignored);
    }
    const std::optional<std::string> rest = below_tree_directory(options, whole);
    if (!rest) return whole;
    const size_t start = rest->find_first_not_of('/');
    if (start == std::string::npos) return ".";
    return ((*rest)[start] == reference_mark ? "./" : "") + rest->substr(start);
}

}  // namespace supd::importer
