#include "source.hpp"

#include <filesystem>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

std::string directory_of(const std::string& path) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    if (path.starts_with("/dev/fd/") || path == "/dev/stdin") return fs::current_path(ignored);
    return fs::absolute(path, ignored).lexically_normal().parent_path();
}

}  // namespace

// JsonWriter replaces invalid UTF-8 with U+FFFD.
bool is_text(std::string_view text) {
    const auto replacements_in = [](std::string_view whole) {
        size_t count = 0;
        for (size_t at = 0; (at = whole.find("\uFFFD", at)) != std::string_view::npos; ++at) ++count;
        return count;
    };
    return text.find('\0') == std::string_view::npos &&
           replacements_in(JsonWriter{}.value(text).text()) == replacements_in(text);
}

std::string Source::location(size_t line) const { return fmt::format("{}:{}", path, line); }

Result<Source> read_source(const std::string& path) {
    auto text = read_file(path, bounds::tree_bytes, Pipes::allowed);
    if (!text) return text.error();
    return source_of(path, std::move(*text));
}

Result<Source> source_of(const std::string& path, std::string text) {
    Source source{path, directory_of(path), std::move(text)};
    if (source.text.starts_with("\uFEFF")) source.text.erase(0, 3);
    for (size_t at = 0; (at = source.text.find('\r', at)) != std::string::npos; ++at) {
        if (source.text[at + 1] != '\n') source.text[at] = '\n';  // as Python reads it
    }
    size_t number = 0;
    for (const std::string_view line : split(source.text, '\n')) {
        ++number;
        if (is_text(line)) continue;
        return failure("{}: this is not UTF-8 text; save the file as UTF-8",
                       printable(source.location(number)));
    }
    return source;
}

}  // namespace supd::importer
