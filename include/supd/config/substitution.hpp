#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supd/base/result.hpp"
#include "supd/spec/worker.hpp"

// `${env:NAME}`, `${env:NAME:-default}` and `${instance:id}`.
namespace supd::config {

// The variables that a tree file sees.
struct Environment {
    std::map<std::string, std::string> own;
    bool inherits = true;                           // fall back on this process's environment
    std::vector<spec::EnvFile> files;               // of `[daemon] env_file`
    std::map<std::string, std::string> from_files;  // the last to fall back on

    std::optional<std::string> find(const std::string& name) const;
    bool is_from_file(const std::string& name) const;
};

// Text with its substituted values kept separate, so that a command can pass them without a shell parsing
// them.
struct Template {
    static constexpr char value_marker = '\0';

    std::string text;                 // has one `value_marker` for each value
    std::vector<std::string> values;  // `${instance:id}` gives spec::instance_placeholder

    std::string expanded() const;
};

// `text` holds no NUL. A value that `is_from_file` is given as a spec::env_reference.
Result<Template> substitute(std::string_view text, const Environment& environment);

}  // namespace supd::config
