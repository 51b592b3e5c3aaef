#pragma once

#include "section_reader.hpp"

namespace supd::importer {

// What [supervisord] gives to every program.
struct GlobalSettings {
    Variables environment;
    std::string directory;   // empty if programs start in supervisord's working directory
    std::string server_url;  // for SUPERVISOR_SERVER_URL; empty if there is no server
};

// A child of a supervisor. Children start in this order.
struct OrderedChild {
    int64_t priority = 0;
    std::string name;

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that the compiler compares with
    auto operator<=>(const OrderedChild&) const = default;
};

int64_t priority_of(SectionReader& reader);

// `user` and `umask`, which a program and [supervisord] both have.
void import_user(SectionReader& reader, Table& table);
void import_umask(SectionReader& reader, Table& table);

// The value of `key` as a path, with a warning if it stays relative.
std::string path_from(SectionReader& reader, std::string_view key, const std::string& path,
                      const GlobalSettings& globals);

// Adds a [program:NAME] to the tree file: as a worker, a pool, or a supervisor of numbered workers.
OrderedChild import_program(Ini& ini, Section& section, const std::string& group,
                            const GlobalSettings& globals, TreeFileBuilder& builder);

}  // namespace supd::importer
