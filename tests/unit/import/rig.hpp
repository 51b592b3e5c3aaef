#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>

#include "supd/base/text.hpp"
#include "supd/config/config.hpp"
#include "supd/import/import.hpp"

namespace supd::importer {

using Texts = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

inline bool mentions(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

// Imports a text, and reads the result as supd does.
struct Rig {
    Rig() { REQUIRE(::mkdtemp(directory.data()) != nullptr); }
    ~Rig() { std::filesystem::remove_all(directory); }

    std::string write(const std::string& name, std::string_view text) const {
        const std::filesystem::path path = directory + "/" + name;
        std::filesystem::create_directories(path.parent_path());
        std::ofstream{path} << text;
        return path;
    }

    void convert(std::string_view text) {
        const Result<Imported> result = import_file(write("in", text), {directory});
        REQUIRE_MESSAGE(result, result.error().message);
        imported = *result;
        loaded = config::parse(imported.tree_file, directory + "/supd.toml");
        REQUIRE_MESSAGE(loaded.tree, loaded.report, imported.tree_file);
    }

    // As `supd FILE` reads it. Returns the errors.
    std::string run(std::string_view text) {
        loaded = config::load(write("in", text));
        imported = {.warnings = loaded.translation_warnings};
        return loaded.tree ? "" : loaded.report.substr(directory.size() + 1);
    }

    std::string error_of(std::string_view text) const {
        const Result<Imported> result = import_file(write("in", text));
        return result ? "no error" : result.error().message.substr(directory.size() + 1);
    }

    const spec::Child& child(std::string_view name) const {
        const spec::Child* found = nullptr;
        spec::walk(*loaded.tree->root, [&](const spec::Child& each) {
            if (each.name == name) found = &each;
        });
        REQUIRE_MESSAGE(found != nullptr, name, " is not in ", imported.tree_file);
        return *found;
    }

    Texts children(std::string_view name) const {
        Texts names;
        for (const spec::ChildPtr& each : child(name).supervisor->children) names.push_back(each->name);
        return names;
    }

    Texts argv(std::string_view name) const { return spec::arguments_of(child(name).command, "7"); }
    const spec::ExecContext& given(std::string_view name) const { return child(name).worker->exec_context; }

    bool warns(std::string_view words) const {
        return mentions(join(imported.warnings, "\n"), words) && mentions(imported.tree_file, words);
    }

    std::string directory = std::filesystem::temp_directory_path() / "supd-import-XXXXXX";
    Imported imported;
    config::Loaded loaded;
};

}  // namespace supd::importer
