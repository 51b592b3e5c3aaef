#pragma once

#include <deque>
#include <vector>

#include "source.hpp"

// INI files, as Python's configparser reads them for supervisord.
namespace supd::importer {

struct Entry {
    std::string key;  // in lower case
    std::string value;
    std::string location;
    std::string directory;  // of its file
};

struct Section {
    std::string kind;  // "program", for [program:web]
    std::string name;
    std::string location;
    std::vector<Entry> entries;

    Entry* find(std::string_view key);
    std::string title() const { return "[" + kind + (name.empty() ? "" : ":") + name + "]"; }
};

struct Ini {
    std::deque<Section> sections;

    Section* find(std::string_view kind, std::string_view name = "");

    // Sections of one title merge, and a later key replaces an earlier one.
    Result<> read(const Source& source);
};

}  // namespace supd::importer
