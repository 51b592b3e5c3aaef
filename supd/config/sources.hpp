#pragma once

#include <sys/types.h>

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "disabled.hpp"
#include "keys.hpp"
#include "supd/config/config.hpp"

namespace supd::config {

// A child as its table declares it.
struct ChildEntry {
    const TomlNode* table = nullptr;
    std::shared_ptr<spec::Child> child;
    std::shared_ptr<spec::Supervisor> supervisor;  // the child's own, still without its children
    std::vector<NameAtPosition> children;
    std::optional<NameAtPosition> instance_use;
    bool is_valid = true;  // its table has no error

    const std::string& name() const { return child->name; }
};

// The contents of a tree file and of the files that it includes.
struct Sources {
    std::deque<TomlNode> documents;
    std::vector<ChildEntry> entries;  // in file order
    Disabled disabled;                // these have no entry
    spec::Daemon daemon;
    spec::ChildPtr defaults;
    std::vector<std::string> default_keys;
    Environment environment;  // with the variables of `[daemon] env_file`
    InputFiles inputs;
    std::vector<std::string> translation_warnings;
    importer::ProcessSettings process;
    bool dev = false;
    bool is_complete = true;  // every table was read, so a name that is missing can be reported
};

Sources read_sources(std::string text, const std::string& path, const Environment& environment,
                     const Mode& mode, Diagnostics& diagnostics);

// The type of a whole tree file.
schema::Type file_schema();

// The same for every path to one file.
using FileIdentity = std::pair<dev_t, ino_t>;
std::optional<FileIdentity> identity_of(const std::string& path);

}  // namespace supd::config
