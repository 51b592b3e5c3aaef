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
    Draft draft;
    if (begins_with_section(source->text)) {
        import_supervisord(*source, draft);
    } else {
        import_procfile(*source, draft);
    }
    if (!draft.errors().empty()) return Error{join(draft.errors(), "\n")};
    return Imported{draft.text(), draft.warnings()};
}

}  // namespace supd::importer
