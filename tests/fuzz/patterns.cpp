// The patterns of `watch`, compared with a matcher that tries every way to fit a whole path.

#include "supd/spec/patterns.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "promises.hpp"
#include "supd/base/text.hpp"
#include "takers.hpp"

namespace supd::fuzz {
namespace {

using PathNames = std::vector<std::string>;

PathNames names_in(std::string_view path) {
    PathNames names;
    for (const std::string_view name : split(path, '/')) {
        if (!name.empty() && name != ".") names.emplace_back(name);
    }
    return names;
}

// It walks as the watcher does, which enters only the folders and names that the patterns say can lead on.
bool is_watched(const spec::Patterns& patterns, const PathNames& path) {
    spec::Patterns::Progress progress = patterns.start();
    bool is_reached = true;
    for (const std::string& name : path) {
        const spec::Patterns::NextNames next = patterns.next_names(progress);
        is_reached &=
            patterns.can_match_below(progress) && (next.has_others || next.spelled_out.contains(name));
        progress = patterns.step(progress, name);
    }
    const bool matches = patterns.matches(progress);
    promise(is_reached || !matches, "a walk reaches each file that matches");
    return matches;
}

bool fits(std::span<const std::string> parts, std::span<const std::string> path) {
    if (parts.empty()) return path.empty();
    if (parts[0] == "**")
        return fits(parts.subspan(1), path) || (!path.empty() && fits(parts, path.subspan(1)));
    return !path.empty() && ::fnmatch(parts[0].c_str(), path[0].c_str(), 0) == 0 &&
           fits(parts.subspan(1), path.subspan(1));
}

// It opens the innermost braces first, where supd begins with the outermost.
bool reckon_match(const std::string& pattern, const PathNames& path, bool includes_contents) {
    if (const size_t open = pattern.rfind('{'); open != std::string::npos) {
        const size_t close = pattern.find('}', open);
        const std::string choices = pattern.substr(open + 1, close - open - 1) + ",";
        return std::ranges::any_of(split(choices, ','), [&](std::string_view choice) {
            return reckon_match(pattern.substr(0, open).append(choice).append(pattern, close + 1), path,
                                includes_contents);
        });
    }
    PathNames parts = names_in(pattern);
    if (includes_contents || parts.empty() || pattern.ends_with('/') ||
        parts.back().find_first_of("*?[") == std::string::npos)
        parts.emplace_back("**");
    return fits(parts, path);
}

// The reckoning knows no escapes, and takes exponential time.
bool can_be_reckoned(const std::string& pattern) {
    return pattern.find('\\') == std::string::npos && std::ranges::count(pattern, '{') <= 3 &&
           std::ranges::count(pattern, '*') <= 8;
}

}  // namespace

// A path, and then a pattern on each line.
bool take_patterns(std::string_view input) {
    if (has_nul(input)) return false;
    const PathNames path = names_in(take_until(input, '\n'));
    std::vector<std::string> patterns;
    for (const std::string_view pattern : split(input, '\n')) {
        if (const auto problem = spec::pattern_problem(pattern)) return refused(*problem);
        patterns.emplace_back(pattern);
    }
    if (path.empty() || path.size() > 12) return false;
    const bool matches = is_watched({"/", patterns, {}}, path);
    promise(is_watched({"/", {patterns.rbegin(), patterns.rend()}, {}}, path) == matches,
            "the order of patterns does not matter");

    const bool has_skipped_name = !is_watched({"/", {"**"}, {}}, path);
    if (has_skipped_name || !std::ranges::all_of(patterns, can_be_reckoned)) return true;
    bool is_included = false;
    bool is_excluded = false;
    for (const std::string& pattern : patterns) {
        const bool excludes = pattern.starts_with('!');
        (excludes ? is_excluded : is_included) |=
            reckon_match(pattern.substr(excludes ? 1 : 0), path, excludes);
    }
    promise(matches == (is_included && !is_excluded), "a file is watched if it is included and not excluded");
    return true;
}

}  // namespace supd::fuzz
