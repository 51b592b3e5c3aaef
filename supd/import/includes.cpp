#include "includes.hpp"

#include <glob.h>

#include <algorithm>

#include "section_reader.hpp"
#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

std::vector<std::string> files_matching(const std::string& pattern) {
    glob_t found{};
    ::glob(pattern.c_str(), GLOB_NOESCAPE | GLOB_NOSORT, nullptr, &found);
    std::vector<std::string> paths{found.gl_pathv, found.gl_pathv + found.gl_pathc};
    ::globfree(&found);
    std::ranges::sort(paths);
    return paths;
}

// supervisord fills in %(here)s after each file. In a key of [DEFAULT] it thus stands for the directory of
// the section that inherits the key.
void inherit_keys_with_here(Ini& ini, const std::string& directory) {
    const Section* defaults = ini.find("DEFAULT");
    if (defaults == nullptr) return;
    for (const Entry& entry : defaults->entries) {
        if (entry.value.find("%(here)s") == std::string::npos) continue;
        for (Section& section : ini.sections) {
            if (section.find(entry.key) == nullptr) section.entries.emplace_back(entry).directory = directory;
        }
    }
}

}  // namespace

void read_includes(Ini& ini, const Source& main, TreeFileBuilder& builder, Table& heading) {
    Section* section = ini.find("include");
    if (section == nullptr) return;
    inherit_keys_with_here(ini, main.directory);
    SectionReader reader{ini, *section, builder, heading};
    const std::string location = reader.location_of("files");
    if (!reader.has("files")) reader.refuse_if_run("files", "it is missing; add it, or remove the section");
    std::string files = reader.resolved_text("files").value_or("");
    std::ranges::replace_if(
        files, [](unsigned char byte) { return std::isspace(byte) != 0; }, ' ');
    for (const std::string_view word : split(files, ' ')) {
        if (word.empty()) continue;
        const std::string pattern = (word.starts_with('/') ? "" : main.directory + "/") + std::string{word};
        builder.add_include(pattern);
        const std::vector<std::string> paths = files_matching(pattern);
        if (paths.empty()) builder.warn(heading, location, fmt::format("no file matches {}", pattern));
        for (const std::string& path : paths) {
            const Result<Source> included = read_source(path);
            if (!included && included.error().code != 0 && !included.error().is_shortage()) {
                builder.warn(heading, location, included.error().message + "; it is skipped");
            } else if (const Result<> read = included ? ini.read(*included) : included.error(); !read) {
                builder.fail(read.error());
            } else {
                inherit_keys_with_here(ini, included->directory);
            }
        }
    }
}

}  // namespace supd::importer
