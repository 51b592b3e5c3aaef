#include "supd/import/import.hpp"

#include "procfile.hpp"
#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"
#include "supervisord.hpp"

namespace supd::importer {
namespace {

// The first that is neither blank nor a comment.
std::string_view first_statement(std::string_view text) {
    if (text.starts_with("\uFEFF")) text.remove_prefix(3);
    while (!text.empty()) {
        const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
        const std::string_view words = trim(line);
        if (!words.empty() && words[0] != '#' && words[0] != ';') return words;
        text.remove_prefix(std::min(line.size() + 1, text.size()));
    }
    return {};
}

}  // namespace

bool is_foreign(const std::string& path, std::string_view text) {
    return !path.ends_with(".toml") &&
           (looks_like_supervisord(text) || looks_like_procfile(path, first_statement(text), text));
}

Result<Imported> translate(const std::string& path, std::string text, const Options& options) {
    const Result<Source> source = source_of(path, std::move(text));
    if (!source) return source.error();
    TreeFileBuilder builder{options};
    if (options.as_supervisord || first_statement(source->text).starts_with('[') ||
        looks_like_supervisord(source->text)) {
        import_supervisord(*source, builder);
    } else {
        import_procfile(*source, options, builder);
    }
    if (!builder.errors().empty()) return Error{join(builder.errors(), "\n")};
    return builder.result();
}

Result<Imported> import_file(const std::string& path, const Options& options) {
    Result<std::string> text = read_file(path, bounds::tree_bytes, Pipes::allowed);
    if (!text) return text.error();
    return translate(path, std::move(*text), options);
}

}  // namespace supd::importer
