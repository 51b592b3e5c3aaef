#include "supctl/import/import.hpp"

#include "procfile.hpp"
#include "supd/base/text.hpp"
#include "supervisord.hpp"

namespace supd::importer {
namespace {

bool begins_with_section(std::string_view text) {
    for (const std::string_view line : split(text, '\n')) {
        const std::string_view words = trim(line);
        if (!words.empty() && words[0] != '#' && words[0] != ';') return words[0] == '[';
    }
    return false;
}

}  // namespace

Result<Imported> import_file(const std::string& path) {
    const Result<Source> source = read_source(path);
    if (!source) return source.error();
    TreeFileBuilder builder;
    if (begins_with_section(source->text)) {
        import_supervisord(*source, builder);
    } else {
        import_procfile(*source, builder);
    }
    if (!builder.errors().empty()) return Error{join(builder.errors(), "\n")};
    return Imported{builder.text(), builder.warnings()};
}

}  // namespace supd::importer
