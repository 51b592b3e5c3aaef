#include "program.hpp"

#include <unistd.h>

#include <filesystem>

#include "supd/base/toml_text.hpp"

namespace supd::importer {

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

std::string path_from(SectionReader& reader, std::string_view /*key*/, const std::string& path,
                      const GlobalSettings& globals) {
    const Options& options = reader.options();
    std::string whole = path;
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
