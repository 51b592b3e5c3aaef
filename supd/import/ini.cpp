#include "ini.hpp"

#include <ini.h>

#include <algorithm>

#include "supd/base/text.hpp"

namespace supd::importer {
namespace {

// configparser tries the first ";" and the first "#", then the second of each, and so on. So the comment that
// it finds is not always the leftmost.
std::string_view without_comment(std::string_view line) {
    constexpr size_t none = std::string_view::npos;
    const auto if_comment = [&](size_t at) {
        return at != none && (at == 0 || line[at - 1] == ' ' || line[at - 1] == '\t') ? at : none;
    };
    const auto next = [&](size_t at) { return at == none ? none : line.find(line[at], at + 1); };
    for (size_t semicolon = line.find(';'), hash = line.find('#'); semicolon != none || hash != none;
         semicolon = next(semicolon), hash = next(hash)) {
        const size_t start = std::min(if_comment(semicolon), if_comment(hash));
        if (start != none) return line.substr(0, start);
    }
    return line;
}

// inih cuts lines at 200 bytes and titles at 50, and takes any indented line for a continuation. So it is
// shown the start of each line, indented only where configparser would continue a value, and the long
// parts are taken from the line itself.
class IniReader {
public:
    IniReader(const Source& source, Ini& ini)
        : source_(source), ini_(ini), lines_(split(source.text, '\n')) {}

    char* next_line(char* buffer, size_t size) {
        if (number_ == lines_.size()) return nullptr;
        const std::string_view whole = lines_[number_++];
        line_ = trim(without_comment(whole));
        if (trim(whole).empty()) ++blank_lines_;
        if (!line_.empty()) {
            const size_t indent = whole.find_first_not_of(" \t");
            continues_ = entry_ != nullptr && indent > key_indent_;
            if (!continues_) key_indent_ = indent;
            if (!continues_ && line_.starts_with('[')) open_section();
        }
        const std::string shown = fmt::format("{}{}\n", continues_ ? " " : "", line_.substr(0, size - 4));
        return std::strncpy(buffer, shown.c_str(), size);
    }

    bool take(std::string key) {
        const size_t line_breaks = std::exchange(blank_lines_, 0) + 1;
        if (continues_) {
            entry_->value.append(entry_->value.empty() ? 0 : line_breaks, '\n').append(line_);
            return true;
        }
        if (section_ == nullptr || key.empty()) return false;
        for (char& letter : key) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
        entry_ = section_->find(key);
        if (entry_ == nullptr) entry_ = &section_->entries.emplace_back();
        const std::string value{trim(line_.substr(line_.find_first_of("=:") + 1))};
        *entry_ = {std::move(key), value, source_.location(number_), source_.directory};
        return true;
    }

private:
    void open_section() {
        const std::string_view title = line_.substr(1, line_.rfind(']') - 1);
        const size_t colon = title.find(':');
        const std::string kind{title.substr(0, colon)};
        const std::string name{colon == std::string_view::npos ? "" : trim(title.substr(colon + 1))};
        section_ = ini_.find(kind, name);
        if (section_ == nullptr) {
            section_ = &ini_.sections.emplace_back(Section{kind, name, source_.location(number_)});
        }
        entry_ = nullptr;
    }

    const Source& source_;
    Ini& ini_;
    std::vector<std::string_view> lines_;
    size_t number_ = 0;
    std::string_view line_;
    bool continues_ = false;
    size_t key_indent_ = 0;
    size_t blank_lines_ = 0;
    Section* section_ = nullptr;
    Entry* entry_ = nullptr;
};

}  // namespace

Entry* Section::find(std::string_view key) {
    const auto found = std::ranges::find(entries, key, &Entry::key);
    return found == entries.end() ? nullptr : &*found;
}

Section* Ini::find(std::string_view kind, std::string_view name) {
    const auto found = std::ranges::find_if(
        sections, [&](const Section& section) { return section.name == name && section.kind == kind; });
    return found == sections.end() ? nullptr : &*found;
}

Result<> Ini::read(const Source& source) {
    IniReader reader{source, *this};
    const auto next_line = [](char* buffer, int size, void* self) {
        return static_cast<IniReader*>(self)->next_line(buffer, static_cast<size_t>(size));
    };
    const auto take = [](void* self, const char*, const char* key, const char*) {
        return static_cast<int>(static_cast<IniReader*>(self)->take(key));
    };
    const int bad_line = ::ini_parse_stream(next_line, &reader, take, &reader);
    if (bad_line == 0) return {};
    return failure(
        R"({}: expected a [section], or "key = value" in one; indent a line that continues a value)",
        source.location(static_cast<size_t>(bad_line)));
}

}  // namespace supd::importer
