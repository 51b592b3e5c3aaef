#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "supd/config/config.hpp"

namespace supd::config::test {

using Strings = std::vector<std::string>;

inline spec::Tree tree_in(const Loaded& loaded) {
    INFO(loaded.report);
    REQUIRE(loaded.tree);
    return loaded.tree.value_or(spec::Tree{});
}

inline spec::Tree tree_of(std::string_view text) { return tree_in(parse(text, "/etc/app/supd.toml")); }

inline spec::Child child_named(const spec::Tree& tree, std::string_view name) {
    spec::Child found;
    spec::walk(*tree.root, [&](const spec::Child& child) {
        if (child.name == name) found = child;
    });
    REQUIRE(found.name == name);
    return found;
}

inline Strings names_in(const spec::Tree& tree) {
    Strings names;
    spec::walk(*tree.root, [&](const spec::Child& child) { names.push_back(child.name); });
    return names;
}

// A file with the one worker `w`, whose keys begin on line 3.
inline std::string worker_with(std::string_view keys) {
    return "[worker.w]\ncommand = 'true'\n" + std::string{keys};
}

inline void check_says(const Loaded& loaded, std::string_view words) {
    INFO(loaded.report, "should have: ", std::string{words});
    CHECK(loaded.report.find(words) != std::string::npos);
}

inline void check_one_error(const Loaded& loaded, std::string_view words) {
    INFO(loaded.report, "should be only: ", std::string{words});
    CHECK(!loaded.tree);
    CHECK(loaded.errors == 1);
    check_says(loaded, words);
}

inline void check_refused(std::string_view text, std::string_view words) {
    check_one_error(parse(text), words);
}

inline std::string repeated(std::string_view text, size_t times) {
    std::string whole;
    for (size_t i = 0; i < times; ++i) whole += text;
    return whole;
}

// Its name has a space and a wildcard, which no path below it may trip over.
class Directory {
public:
    Directory() { REQUIRE(::mkdtemp(path_.data())); }
    Directory(const Directory&) = delete;
    Directory& operator=(const Directory&) = delete;
    ~Directory() { std::filesystem::remove_all(path_); }

    std::string operator/(const std::string& name) const { return path_ + "/" + name; }

    std::string write(const std::string& name, std::string_view text) const {
        const std::filesystem::path path = *this / name;
        std::filesystem::create_directories(path.parent_path());
        std::ofstream{path} << text;
        return path;
    }

private:
    std::string path_ = std::filesystem::temp_directory_path() / "supd [config] XXXXXX";
};

}  // namespace supd::config::test
