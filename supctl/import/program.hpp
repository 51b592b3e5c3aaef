#pragma once

#include "settings.hpp"

namespace supd::importer {

// What [supervisord] gives to every program.
struct Common {
    Variables environment;
    std::string directory;  // empty if programs start in supervisord's own
};

// A child of a supervisor. Children start in this order.
struct Member {
    int64_t priority = 0;
    std::string name;

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that the compiler compares with
    auto operator<=>(const Member&) const = default;
};

int64_t priority_of(Settings& settings);

// `user` and `umask`, which a program and [supervisord] both have.
void carry_user(Settings& settings, Table& table);
void carry_umask(Settings& settings, Table& table);

// The value of `key` as a path, with a warning if it stays relative.
std::string path_from(Settings& settings, std::string_view key, const std::string& path,
                      const Common& common);

// Adds a [program:NAME] to the draft: as a worker, a pool, or a supervisor of numbered workers.
Member import_program(Ini& ini, Section& section, const std::string& group, const Common& common,
                      Draft& draft);

}  // namespace supd::importer
