#include "main_document.hpp"

#include "supd/base/current_directory.hpp"
#include "supd/base/text.hpp"
#include "supd/import/import.hpp"
#include "value.hpp"

namespace supd::config {
namespace {

// A short supervisord.conf can be valid TOML too.
bool may_be_tree_file(const std::string& text) {
    Diagnostics ignored;
    const std::optional<TomlNode> document = parse_document(ignored.add_file("", text), ignored);
    return document && document->find("supervisord") == nullptr;
}

// Each line of the error is "PLACE: CAUSE".
void report_translation_error(const std::string& path, const Error& error, Diagnostics& diagnostics) {
    for (const std::string_view line : split(error.message, '\n')) {
        const size_t end = line.find(": ", line.starts_with(path) ? path.size() : 0);
        const bool has_place = end != std::string_view::npos;
        diagnostics.error({diagnostics.add_file(has_place ? std::string{line.substr(0, end)} : path, "")},
                          std::string{line.substr(has_place ? end + 2 : 0)});
    }
}

}  // namespace

std::optional<TomlNode> parse_main_document(std::string text, const std::string& path, const Mode& mode,
                                            Diagnostics& diagnostics, Sources& sources) {
    if (!mode.as_supervisord && (!importer::is_foreign(path, text) || may_be_tree_file(text)))
        return parse_document(diagnostics.add_file(path, std::move(text)), diagnostics);
    const importer::Options options{.tree_directory = path_from(current_directory(), directory_of(path)),
                                    .dev = mode.dev,
                                    .as_supervisord = mode.as_supervisord,
                                    .to_run = true,
                                    .overrides = mode.overrides};
    Result<importer::Imported> imported = importer::translate(path, std::move(text), options);
    if (!imported) {
        report_translation_error(path, imported.error(), diagnostics);
        return std::nullopt;
    }
    sources.translation_warnings = std::move(imported->warnings);
    sources.inputs.patterns = std::move(imported->includes);
    sources.process = std::move(imported->process);
    return parse_document(
        diagnostics.add_translation(path, std::move(imported->tree_file), std::move(imported->origins)),
        diagnostics);
}

}  // namespace supd::config
